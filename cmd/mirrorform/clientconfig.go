package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/mirrorform/mirrorform/internal/clientconfig"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/tfconfig"
	"github.com/mirrorform/mirrorform/internal/transfer"
	"github.com/mirrorform/mirrorform/publish/folder"
	"github.com/mirrorform/mirrorform/publish/web"
)

// configuring is the flags of client-config.
type configuring struct {
	clientconfig.Mirror
	client     tfconfig.Client
	noRegistry bool
}

func (a *app) clientConfigCommand() *cobra.Command {
	var c configuring
	cmd := &cobra.Command{
		Use:   "client-config LOCATION",
		Short: "Print the CLI configuration that points clients at a mirror",
		Long: `Print the CLI configuration that points Terraform and OpenTofu at a mirror.

A folder gives a filesystem_mirror; an https:// location, or any with --url, gives a
network_mirror, or host blocks if the mirror has registry_protocol.`,
		Args: takes(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.clientConfig(cmd.Context(), &c, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&c.URL, "url", "", "the https:// `URL` at which clients reach the mirror")
	flags.BoolVar(&c.Closed, "no-direct", false, "for a closed network: clients ask the mirror for every provider, and never a registry")
	flags.BoolVar(&c.noRegistry, "no-registry", false, "print no host blocks, even if the mirror has registry_protocol")
	addClientFlag(cmd, &c.client)
	flags.Lookup("client").Usage = "the `client` to configure, terraform or tofu (default: both)"
	return cmd
}

func (a *app) clientConfig(ctx context.Context, c *configuring, where string) error {
	if err := a.loadManifest(false); err != nil {
		return err
	}
	m, err := a.openReader(ctx, where)
	if err != nil {
		return err
	}
	if err := c.locate(m.Store()); err != nil {
		return err
	}
	root, err := m.Root(ctx)
	if err != nil {
		return new(report.From(err, report.Problem{Location: m.Location()}))
	}
	var problems report.Collector
	_, served := m.Store().(*web.Store)
	switch unlisted := (report.Problem{Location: m.Location(), Message: "it has no " + mirror.RecordName + " that names its providers"}); {
	case !served || root.Format != 0:
		c.survey(ctx, m.Mirror, root.Settings.HasRegistry() && !c.noRegistry && c.URL != "", &problems)
	case c.Closed:
		unlisted.Severity, unlisted.Remedy = report.Warning, "check that it is a mirror with `mirrorform verify URL --only HOST/NAMESPACE/TYPE`"
		problems.Add(unlisted)
	default:
		unlisted.Severity, unlisted.Remedy = report.Failure, "check the URL. For another tool's mirror add --no-direct, or name the folder or bucket behind it and give --url"
		problems.Add(unlisted)
	}
	// A provider that was missed would be sent past the mirror.
	if found := problems.Problems(); found.ExitCode() != 0 {
		return found
	}
	config := clientconfig.For(c.Mirror)
	config.Text, config.Problems = c.heading()+config.Text, append(problems.Problems(), config.Problems...)
	finish(a, config, config.Problems, func(p *printer) {
		_, _ = p.out.WriteString(config.Text) // its strings are escaped already; Flush reports a failure
	})
	return nil
}

// locate settles where clients find the mirror.
func (c *configuring) locate(store mirror.Store) (err error) {
	if remote, ok := store.(*web.Store); ok && c.URL == "" {
		c.URL = remote.Info().Location
	}
	if c.URL != "" {
		c.URL, err = clientconfig.ParseURL(c.URL)
		return err
	}
	local, ok := store.(*folder.Store)
	if !ok {
		return mistake("add --url with its https:// address, or that of `mirrorform serve`", "clients cannot read %s directly", store.Info().Location)
	}
	c.Path, err = filepath.Abs(local.Dir())
	return err
}

// survey notes the providers that have a listed version.
func (c *configuring) survey(ctx context.Context, m *mirror.Mirror, registry bool, problems *report.Collector) {
	var mu sync.Mutex
	m.Walk(ctx, mirror.Selection{}, transfer.Versions, problems, func(record *mirror.Record) {
		p := clientconfig.Provider{Address: record.Provider, Registry: registry}
		for _, v := range record.Versions(mirror.Listed) {
			if c.URL == "" && !holdsZips(record, v) {
				problems.Add(report.Problem{
					Severity: report.Mistake, Location: m.Location(), Remedy: "add --url with the address at which the folder is served",
					Message: "it keeps zips elsewhere, or under names that clients do not look for, so it is no filesystem mirror",
				})
			}
			if p.Registry && !record.Releases[v].Registrable() {
				p.Registry = false
				problems.Add(report.Problem{
					Severity: report.Warning, Provider: p.Address, Version: v,
					Message: "it has no signature that clients can check, so they take this provider from the network mirror, unauthenticated",
				})
			}
		}
		mu.Lock()
		defer mu.Unlock()
		c.Providers = append(c.Providers, p)
	})
	slices.SortFunc(c.Providers, func(a, b clientconfig.Provider) int { return a.Address.Compare(b.Address) })
	if c.client == "" || len(c.Providers) == 0 {
		return
	}
	if host := c.client.Host(); !slices.ContainsFunc(c.Providers, func(p clientconfig.Provider) bool { return p.Address.Host == host }) {
		problems.Add(report.Problem{
			Severity: report.Warning, Location: m.Location(), Remedy: fmt.Sprintf("add %s to the manifest's `registries`, or write sources with their host", host),
			Message: fmt.Sprintf("it has no provider of %s, which is where %s looks for a source such as hashicorp/aws", host, c.client),
		})
	}
}

// holdsZips reports whether a client that reads the folder finds each package of a version.
func holdsZips(record *mirror.Record, v provider.Version) bool {
	for p, pkg := range record.Releases[v].Packages {
		key, local := mirror.PackageKey(record.Provider, v, p, pkg)
		if !local || pkg.BaseURL != "" || !strings.EqualFold(key, mirror.ArchiveKey(record.Provider, v, p)) {
			return false
		}
	}
	return true
}

func (c *configuring) heading() string {
	text := ""
	if c.client != tfconfig.OpenTofu {
		text += "# Terraform: save as ~/.terraformrc (Windows: %APPDATA%\\terraform.rc).\n"
	}
	if c.client != tfconfig.Terraform {
		text += "# OpenTofu: save as ~/.tofurc (Windows: %APPDATA%\\tofu.rc).\n"
	}
	return text + "# Or save it anywhere, and name the file in TF_CLI_CONFIG_FILE.\n\n"
}
