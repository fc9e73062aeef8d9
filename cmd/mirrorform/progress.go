package main

import (
	"io"
	"os"
	"sync"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/mirrorform/mirrorform/internal/transfer"
)

// Bars are for transfers that take a while, and must fit on the screen.
const (
	smallestBar = 1 << 20
	mostBars    = 12
)

// display shows progress on stderr: bars on a terminal, and a line for each
// finished package there and anywhere else.
type display struct {
	out             io.Writer
	terminal, quiet bool
	// room is how many bars fit on the screen.
	room int

	mu   sync.Mutex
	bars *mpb.Progress
	open int
}

func (a *app) progress() *display {
	if a.display == nil {
		file, isFile := a.stderr.(*os.File)
		a.display = &display{out: a.stderr, quiet: a.quiet, terminal: isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb", room: mostBars}
		if a.display.terminal {
			if _, rows, err := term.GetSize(int(file.Fd())); err == nil && rows > 0 {
				a.display.room = min(mostBars, rows-2)
			}
		}
	}
	return a.display
}

// say prints a line, above any bars.
func (d *display) say(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	out := d.out
	if d.bars != nil {
		out = d.bars
	}
	_ = printTo(out, func(p *printer) { p.line(format, args...) }) // progress is not worth failing for
}

// stop takes the bars off the screen. Every meter is done by then.
func (d *display) stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bars != nil {
		d.bars.Wait()
		d.bars = nil
	}
}

// Start implements transfer.Progress.
func (d *display) Start(name string) transfer.Meter { return &meter{display: d, name: name} }

type meter struct {
	*display
	name string

	// own guards the rest, as the parts of a download advance at once.
	own        sync.Mutex
	size, done int64
	bar        *mpb.Bar
}

func (m *meter) SetSize(size int64) { m.size = size }

func (m *meter) Advance(n int) {
	m.own.Lock()
	defer m.own.Unlock()
	m.done += int64(n)
	if m.bar == nil && m.terminal && !m.quiet && max(m.size, m.done) >= smallestBar {
		m.bar = m.newBar()
	}
	if m.bar != nil {
		m.bar.SetCurrent(m.done)
	}
}

// newBar returns nil while the screen is full.
func (m *meter) newBar() *mpb.Bar {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.open >= m.room {
		return nil
	}
	if m.open++; m.bars == nil {
		m.bars = mpb.New(mpb.WithOutput(m.out))
	}
	// A bar with no total never completes by itself, and so stays while the
	// package is hashed and stored.
	bar := m.bars.AddBar(0,
		mpb.PrependDecorators(decor.Name(m.name, decor.WCSyncSpaceR)),
		mpb.AppendDecorators(
			decor.CountersKibiByte("% .0f / % .0f", decor.WCSyncSpace),
			decor.AverageSpeed(decor.SizeB1024(0), "% .0f", decor.WCSyncSpace),
			decor.Name(" ETA"), decor.AverageETA(decor.ET_STYLE_GO, decor.WCSyncSpace),
		))
	bar.SetTotal(max(m.size, 0), false)
	return bar
}

func (m *meter) Done(source string) {
	if m.bar != nil {
		m.bar.Abort(true)
		m.mu.Lock()
		m.open--
		m.mu.Unlock()
	}
	if source != "" && !m.quiet {
		m.say("fetched %s (%s) from %s", m.name, size(max(m.size, m.done)), source)
	}
}
