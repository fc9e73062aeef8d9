package main

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/cliconfig"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
	"github.com/mirrorform/mirrorform/publish/location"
)

const defaultManifest = "mirror.yaml"

// app is what the commands share: the global flags, and what has been opened.
type app struct {
	stdout, stderr io.Writer

	manifestPath string
	json, quiet  bool
	network      httpx.Options

	// started is set once usage has been checked.
	started bool
	// runsUntilStopped is set by a command for which a signal is the normal end.
	runsUntilStopped bool
	exitCode         int

	manifest *config.Manifest
	cli      *cliconfig.Config
	client   *httpx.Client
	display  *display
	opened   []io.Closer
}

func (a *app) close() {
	for _, closer := range a.opened {
		_ = closer.Close() // all that matters has been committed or reported
	}
}

// mistake is an error of usage.
func mistake(remedy, format string, args ...any) error {
	return report.Errorf(report.Mistake, remedy, format, args...)
}

// loadManifest reads the manifest into a.manifest. If it is not needed, only one
// that -f names is read.
func (a *app) loadManifest(needed bool) (err error) {
	switch {
	case a.manifestPath != "":
		a.manifest, err = config.Load(a.manifestPath)
	case needed:
		a.manifest, err = config.Load(defaultManifest)
	}
	return err
}

// httpClient returns the run's HTTP client, and loads a.cli. Any manifest is loaded first.
func (a *app) httpClient() (*httpx.Client, error) {
	if a.client != nil {
		return a.client, nil
	}
	var err error
	if a.cli, err = cliconfig.Load(); err != nil {
		return nil, err
	}
	_ = printTo(a.stderr, func(p *printer) { p.problems(a.cli.Warnings) }) // a warning is not worth failing for
	options := a.network
	options.Credentials, options.UserAgent = a.cli, "mirrorform/"+strings.Trim(buildVersion(), "()")
	if a.manifest != nil && a.manifest.CAFile != "" {
		options.CAFiles = append(options.CAFiles, a.manifest.CAFile)
	}
	a.client, err = httpx.New(options)
	return a.client, err
}

// target returns the manifest's entry for a location, or a plain one.
func (a *app) target(where string) config.Target {
	same := func(t config.Target) bool {
		here, _ := filepath.Abs(where)
		there, _ := filepath.Abs(t.URL)
		return here == there
	}
	if a.manifest != nil {
		if i := slices.IndexFunc(a.manifest.Publish, same); i >= 0 {
			return a.manifest.Publish[i]
		}
	}
	return config.Target{URL: where}
}

func (a *app) openStore(ctx context.Context, target config.Target) (mirror.Store, error) {
	client, err := a.httpClient()
	if err != nil {
		return nil, err
	}
	store, err := location.Open(ctx, target, client)
	if err != nil {
		return nil, new(report.From(err, report.Problem{At: target.At}))
	}
	if closer, ok := store.(io.Closer); ok {
		a.opened = append(a.opened, closer)
	}
	return store, nil
}

// openReader opens the mirror at a location for reading.
func (a *app) openReader(ctx context.Context, where string) (transfer.Reader, error) {
	store, err := a.openStore(ctx, a.target(where))
	if err != nil {
		return transfer.Reader{}, err
	}
	return transfer.Reader{Mirror: mirror.Open(store, mirror.Options{}), Client: a.client}, nil
}
