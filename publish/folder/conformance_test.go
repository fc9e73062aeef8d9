package folder_test

import (
	"path/filepath"
	"testing"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/publish/folder"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.Run(t, storetest.Subject{New: func(t *testing.T) storetest.Opener {
		dir := filepath.Join(t.TempDir(), "mirror")
		return func() mirror.Store { return storetest.Ready(t, folder.Open(dir), nil) }
	}})
}
