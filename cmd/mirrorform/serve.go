package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/idna"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/server"
	"github.com/mirrorform/mirrorform/publish/folder"
)

// serving is the flags of serve.
type serving struct {
	listen, certFile, keyFile, certDir string
	names                              []string
	grace                              time.Duration
}

// served is what serve prints once it listens.
type served struct {
	Location    string `json:"location"`
	Listen      string `json:"listen"`
	URL         string `json:"url"`
	Certificate struct {
		File      string         `json:"file"`
		Generated bool           `json:"generated"`
		WhyNew    string         `json:"new_because,omitempty"`
		Names     []string       `json:"names"`
		SHA256    hashing.Digest `json:"sha256"`
		NotAfter  time.Time      `json:"not_after"`
	} `json:"certificate"`
	Problems report.Problems `json:"problems"`
}

func (a *app) serveCommand() *cobra.Command {
	var s serving
	cmd := &cobra.Command{
		Use:   "serve LOCATION",
		Short: "Serve a folder or private bucket over HTTPS",
		Long: `Serve a mirror over HTTPS, read-only, to anyone who can reach the address.

Without --tls-cert, a self-signed certificate is made and kept for the next start.
Requests are logged to standard error; ` + server.HealthPath + ` tells whether the store can be read.`,
		Args: takes(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.serve(cmd.Context(), &s, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&s.listen, "listen", "127.0.0.1:8443", "the `address` to listen on; :8443 is every interface")
	flags.StringVar(&s.certFile, "tls-cert", "", "PEM `file` of the certificate and its chain")
	flags.StringVar(&s.keyFile, "tls-key", "", "PEM `file` of the certificate's key")
	flags.StringVar(&s.certDir, "cert-dir", "", "the `folder` that keeps the generated certificate (default: mirrorform in the user's configuration folder)")
	flags.Var(listFlag[string]{&s.names, "host", parseServerName}, "name", "a host name or IP address by which clients reach this server; may be repeated")
	flags.DurationVar(&s.grace, "grace", server.DefaultGrace, "how long downloads may go on after the signal to stop")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.MarkFlagsMutuallyExclusive("tls-cert", "cert-dir")
	return cmd
}

func parseServerName(text string) (string, error) {
	if ip := net.ParseIP(strings.Trim(text, "[]")); ip != nil {
		return ip.String(), nil
	}
	name, err := idna.Lookup.ToASCII(strings.TrimSuffix(text, "."))
	if err != nil || name == "" {
		return "", errors.New("write a host name or IP address, with no scheme or port")
	}
	return name, nil
}

func (a *app) serve(ctx context.Context, s *serving, where string) error {
	a.runsUntilStopped = true
	host, _, err := net.SplitHostPort(s.listen)
	if err != nil {
		return mistake("write HOST:PORT, such as 127.0.0.1:8443, or :8443 for every interface", "--listen: %v", err)
	}
	info := served{Problems: report.Problems{}}
	store, err := a.openServed(ctx, where, &info)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.listen)
	if err != nil {
		return report.Errorf(report.Failure, "choose another address or port with --listen", "%v", err)
	}
	defer listener.Close()
	address := listener.Addr().(*net.TCPAddr)
	names := s.serverNames(host, address.IP)
	certificate, err := s.certificate(store, names, &info)
	if err != nil {
		return err
	}
	info.describe(certificate, slices.Concat(names, server.Names(certificate.Leaf())), address)
	finish(a, info, info.Problems, func(p *printer) { p.served(&info) })
	display := a.progress()
	return server.Serve(ctx, listener, server.Options{
		Store: store, Certificate: certificate.Get, Grace: s.grace, Log: a.logAccesses,
		Notice: func(text string) { display.say("%s", text) },
	})
}

// openServed opens the mirror and makes sure that it can be read.
func (a *app) openServed(ctx context.Context, where string, info *served) (mirror.Store, error) {
	if err := a.loadManifest(false); err != nil {
		return nil, err
	}
	m, err := a.openReader(ctx, where)
	if err != nil {
		return nil, err
	}
	info.Location = m.Location()
	if local, ok := m.Store().(*folder.Store); ok {
		if _, err := os.Stat(local.Dir()); err != nil {
			return nil, report.Errorf(report.Failure, "name the mirror's folder; `mirrorform import` or `generate` makes one", "%v", err)
		}
	}
	providers, err := m.Providers(ctx)
	if err != nil && !errors.Is(err, mirror.ErrCannotList) {
		return nil, new(report.From(err, report.Problem{Location: info.Location}))
	}
	if err == nil && len(providers) == 0 {
		info.warn("name the root of a mirror, which holds a folder for each registry host", "it has no provider yet")
	}
	return m.Store(), nil
}

func (info *served) warn(remedy, format string, args ...any) {
	info.Problems = append(info.Problems, report.Problem{Severity: report.Warning, Location: info.Location, Message: fmt.Sprintf(format, args...), Remedy: remedy})
}

// serverNames returns the names by which clients may come, the likeliest first.
func (s *serving) serverNames(host string, ip net.IP) []string {
	names := slices.Clone(s.names)
	if ip.IsUnspecified() {
		if host = ""; len(names) == 0 {
			host, _ = os.Hostname() // without one there is still --name
		}
	}
	if name, err := parseServerName(host); err == nil {
		names = append(names, name)
	}
	return append(names, "localhost", "127.0.0.1", "::1")
}

func (s *serving) certificate(store mirror.Store, names []string, info *served) (c *server.Certificate, err error) {
	if s.certFile != "" {
		if c, err = server.LoadCertificate(s.certFile, s.keyFile); err != nil {
			return nil, mistake("give a PEM certificate and its unencrypted PEM key", "%v", err)
		}
		return c, nil
	}
	dir := s.certDir
	if dir == "" {
		if dir, err = os.UserConfigDir(); err != nil {
			return nil, mistake("name one with --cert-dir", "there is no folder to keep the certificate in: %v", err)
		}
		dir = filepath.Join(dir, "mirrorform")
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if local, ok := store.(*folder.Store); ok && isWithin(dir, local.Dir()) {
		return nil, mistake("name a folder outside it with --cert-dir", "the certificate's key would be kept in %s, inside the mirror", dir)
	}
	info.Certificate.Generated = true
	c, info.Certificate.WhyNew, err = server.KeepCertificate(dir, names, time.Now())
	return c, err
}

// isWithin reports whether the absolute path, which need not exist, is in the folder dir.
func isWithin(path, dir string) bool {
	outer, _ := os.Stat(dir) // nil is the same as no file
	for {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			path = real
		}
		if info, err := os.Stat(path); err == nil && os.SameFile(info, outer) {
			return true
		}
		if path == filepath.Dir(path) {
			return false
		}
		path = filepath.Dir(path)
	}
}

// describe fills in the certificate, and the URL with the first name that it covers.
func (info *served) describe(certificate *server.Certificate, names []string, address *net.TCPAddr) {
	leaf, c := certificate.Leaf(), &info.Certificate
	c.File, c.Names, c.SHA256, c.NotAfter = certificate.File, server.Names(leaf), hashing.Sum(leaf.Raw), leaf.NotAfter
	i := slices.IndexFunc(names, func(name string) bool { return !strings.Contains(name, "*") && leaf.VerifyHostname(name) == nil })
	info.Listen = address.String()
	info.URL = "https://" + strings.TrimSuffix(net.JoinHostPort(names[max(i, 0)], fmt.Sprint(address.Port)), ":443") + "/"
	if i < 0 {
		info.warn("give the name by which clients come with --name", "the certificate is for %v, not for %s", c.Names, names[0])
	}
	if time.Until(leaf.NotAfter) < server.RenewBefore {
		info.warn("replace the files; they are read again within a minute", "the certificate is valid only until %s", leaf.NotAfter.Format(time.DateOnly))
	}
}

func (p *printer) served(info *served) {
	c := info.Certificate
	p.line("Serving %s at %s (listening on %s)", info.Location, info.URL, info.Listen)
	p.line("Certificate: %s, for %s, valid until %s", c.File, strings.Join(c.Names, ", "), c.NotAfter.Format(time.DateOnly))
	p.line("  SHA-256: %s", c.SHA256)
	if c.WhyNew != "" {
		p.line("  It is new, because %s.", c.WhyNew)
	}
	if c.Generated {
		p.line("To trust it, copy that file to each client, and there:")
		p.line("  Linux    export SSL_CERT_FILE=%s", shellWord(c.File))
		p.line("  macOS    sudo security add-trusted-cert -d -r trustRoot -k /Library/Keychains/System.keychain %s", filepath.Base(c.File))
		p.line("  Windows  certutil -user -addstore Root %s", filepath.Base(c.File))
	}
	p.line("For the clients' configuration: mirrorform client-config %s --url %s", shellWord(info.Location), shellWord(info.URL))
}

// shellWord quotes text for a POSIX shell, if it needs that.
func shellWord(text string) string {
	if strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789_-.:/") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// logAccesses writes lines of the access log. With --quiet only failures are logged.
func (a *app) logAccesses(batch []server.Access) {
	a.display.mu.Lock()
	defer a.display.mu.Unlock()
	_ = printTo(a.stderr, func(p *printer) { // serving goes on without a log
		for _, r := range batch {
			switch {
			case a.quiet && r.Error == "":
			case a.json:
				line, _ := json.Marshal(r) // strings and numbers always encode
				p.line("%s", line)
			default:
				p.line("%s %s %s %s %d %d %.3fs %q%s", r.Time.Format(time.RFC3339), r.Client, r.Method, cmp.Or(r.Path, "-"),
					r.Status, r.Bytes, r.Seconds, r.UserAgent, strings.TrimRight(" "+r.Error, " "))
			}
		}
	})
}
