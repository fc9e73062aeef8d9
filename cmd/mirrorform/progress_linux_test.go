package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// terminal opens a pseudo-terminal, and returns its device and all that is written to it.
func (w *world) terminal() (*os.File, *liveBuffer) {
	w.t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	w.must(err)
	fd := int(master.Fd())
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	w.must(err)
	w.must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	w.must(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 40, Col: 120}))
	device, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	w.must(err)
	w.t.Cleanup(func() { _, _ = device.Close(), master.Close() })
	screen := &liveBuffer{}
	go func() { _, _ = io.Copy(screen, master) }()
	return device, screen
}

func TestATerminalGetsBarsWithRateAndETA(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, withSize(2<<20))
	resume := make(chan struct{})
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindZip, Effect: testregistry.HoldAfter(1<<20, nil, resume)})
	device, screen := w.terminal()
	w.setenv("TERM=xterm")
	p := w.startCommand(w.command("/bin/sh", "-c", `exec "$0" generate 2>"$1"`, w.binary(), device.Name()))
	bar := regexp.MustCompile(`acme/demo 1\.0\.0 linux_amd64.*\[=+>-+\].*B/s.*ETA`)
	p.until("a bar", func() bool { return bar.MatchString(screen.String()) })
	close(resume)
	p.wait().exits(0).omits("\x1b")
	w.wantRelease("mirror", demo)
}
