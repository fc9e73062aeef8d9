package remote

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/mirrorform/mirrorform/internal/mirror"
)

// Walk implements List for a store that lists one folder at a time. It reads the
// folders of each level side by side.
func Walk(ctx context.Context, dir string, depth mirror.Depth, children func(ctx context.Context, dir string) ([]mirror.Entry, error)) ([]mirror.Entry, error) {
	if depth == mirror.Children {
		return children(ctx, dir)
	}
	var files []mirror.Entry
	for level := []string{dir}; len(level) > 0; {
		found := make([][]mirror.Entry, len(level))
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(16)
		for i, dir := range level {
			group.Go(func() (err error) {
				found[i], err = children(ctx, dir)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		level = nil
		for _, entries := range found {
			for _, entry := range entries {
				if entry.IsDir {
					level = append(level, entry.Key)
				} else {
					files = append(files, entry)
				}
			}
		}
	}
	return files, nil
}
