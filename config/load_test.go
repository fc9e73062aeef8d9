package config

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/testenv"
)

const fingerprint = "C874011F0AB405110D02105534365D9472D7468F"

const full = `registries: [registry.terraform.io, registry.opentofu.org]
platforms: [linux_amd64, darwin_arm64]
providers:
  - source: hashicorp/aws
    versions: ["~> 5.0", 1.10]
    latest: 3
    exclude: ["5.2.0", ">= 5.90"]
  - source: example.com/acme/widget
    platforms: all
    latest: all
    keys: [` + fingerprint + `]
    allow_unsigned: true
  - example.com/acme/plain
sources:
  - filesystem_mirror: ./offline
    allow_unsigned: true
    include: ["example.com/*/*"]
  - network_mirror: https://mirror.example.com/tf
    exclude: hashicorp/*
  - direct: {}
  - direct
output: out
publish:
  - ./copy
  - url: s3://bucket/providers
    region: eu-west-1
    endpoint: http://localhost:9000
    path_style: true
    sse_kms_key: alias/Mirror
    storage_class: STANDARD_IA
    cloudfront: {distribution_id: E123, path: tf}
  - url: sftp://deploy@example.com/srv
    single_writer: true
    cloudfront: E456
    archive_base_url: https://zips.example.com
    pages: github
retention: {keep: 10}
min_age: 1d12h
site: false
registry_protocol: true
`

var byText = cmp.Options{
	cmp.Transformer("constraint", provider.Constraint.String),
	cmp.Transformer("pattern", provider.Pattern.String),
}

func mustParse(t *testing.T, path, text string) *Manifest {
	t.Helper()
	m, err := Parse(path, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEveryKey(t *testing.T) {
	path := filepath.Join("dir", "mirror.yaml")
	at := func(line int) report.Position { return report.Position{File: path, Line: line} }
	constraints := func(a, b string) []provider.Constraint {
		return []provider.Constraint{provider.MustConstraint(a), provider.MustConstraint(b)}
	}
	pattern := func(s string) provider.Pattern { return must(provider.ParsePattern(s, "")) }
	platforms := Platforms{List: []provider.Platform{{OS: "darwin", Arch: "arm64"}, {OS: "linux", Arch: "amd64"}}, At: at(2)}
	aws := func(host string) Provider {
		return Provider{
			Address: provider.MustAddress(host + "/hashicorp/aws"), Versions: constraints("~> 5.0", "1.10.0"), Latest: 3,
			Exclude: constraints("5.2.0", ">= 5.90.0"), Platforms: platforms, At: at(4),
		}
	}
	want := &Manifest{
		Path: path, Platforms: platforms,
		Providers: []Provider{
			aws("registry.terraform.io"), aws("registry.opentofu.org"),
			{
				Address: provider.MustAddress("example.com/acme/widget"), Versions: []provider.Constraint{{}}, Latest: AllVersions,
				Platforms: Platforms{All: true, At: at(9)}, Keys: hashing.Pins{Fingerprints: []hashing.Fingerprint{fingerprint}}, AllowUnsigned: true, At: at(8),
			},
			{Address: provider.MustAddress("example.com/acme/plain"), Versions: []provider.Constraint{{}}, Latest: 1, Platforms: platforms, At: at(13)},
		},
		Sources: []Source{
			{
				Kind: FilesystemMirror, Dir: filepath.Join("dir", "offline"), AllowUnsigned: true, At: at(15),
				Filter: provider.Filter{Include: []provider.Pattern{pattern("example.com/*/*")}},
			},
			{
				Kind: NetworkMirror, URL: must(url.Parse("https://mirror.example.com/tf/")), At: at(18),
				Filter: provider.Filter{Exclude: []provider.Pattern{pattern("registry.terraform.io/hashicorp/*"), pattern("registry.opentofu.org/hashicorp/*")}},
			},
			{Kind: Direct, At: at(20)},
			{Kind: Direct, At: at(21)},
		},
		Output: filepath.Join("dir", "out"),
		Publish: []Target{
			{URL: filepath.Join("dir", "copy"), At: at(24)},
			{
				URL: "s3://bucket/providers", Region: "eu-west-1", Endpoint: "http://localhost:9000", PathStyle: new(true), KMSKey: "alias/Mirror",
				StorageClass: "STANDARD_IA", CloudFront: &CloudFront{DistributionID: "E123", Path: "/tf/"}, At: at(25),
			},
			{
				URL: "sftp://deploy@example.com/srv", SingleWriter: true, CloudFront: &CloudFront{DistributionID: "E456"},
				ArchiveBaseURL: must(url.Parse("https://zips.example.com/")), Pages: GitHubPages, At: at(32),
			},
		},
		Retention: &Retention{Keep: 10, Grace: 24 * time.Hour, At: at(37)},
		MinAge:    36 * time.Hour, Site: new(false), RegistryProtocol: new(true),
	}
	if diff := cmp.Diff(want, mustParse(t, path, full), byText); diff != "" {
		t.Error(diff)
	}
}

func TestDefaults(t *testing.T) {
	m := mustParse(t, "mirror.yaml", "platforms: linux_amd64\nproviders: example.com/a/b\n")
	if m.Output != "mirror" || len(m.Sources) != 1 || m.Sources[0].Kind != Direct || m.Retention != nil || m.Site != nil || m.MinAge != 0 {
		t.Errorf("got %+v", m)
	}
}

func TestSavedAndTypedForms(t *testing.T) {
	utf16 := func(order unicode.Endianness) string {
		return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(full))
	}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(full) }
	want := mustParse(t, "m.yaml", full)
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + full,
		"UTF-16 LE":        utf16(unicode.LittleEndian),
		"UTF-16 BE":        utf16(unicode.BigEndian),
		"CRLF":             replace("\n", "\r\n"),
		"no-break spaces":  replace(": ", ":\u00a0", "  ", "\u00a0 "),
		"document marks":   "---\n" + full + "---\n",
		"capital keys":     replace("providers:", "Providers:", "source:", "SOURCE:", "allow_unsigned", "Allow-Unsigned"),
		"capital values":   replace("hashicorp/aws", "HashiCorp/AWS", "linux_amd64", "Linux_AMD64", ": all", ": ALL", "s3:", "S3:", "mirror.example", "Mirror.Example"),
		"booleans":         replace("true", "Yes", "false", `"off"`),
		"spaces":           replace(`"~> 5.0"`, `" ~>5.0 "`, "hashicorp/aws", `"hashicorp/aws "`, "1d12h", "1d 12h"),
		"quoted numbers":   replace("latest: 3", `latest: "3"`, "keep: 10", "keep: 010"),
		"gpg fingerprint":  replace(fingerprint, "c874 011f 0ab4 0511 0d02  1055 3436 5d94 72d7 468f"),
		"direct with null": replace("direct: {}", "direct:"),
		"anchors and merges": "x-a: &a {latest: 9, exclude: [5.2.0, '>= 5.90']}\nx-b: &b {exclude: 7}\nx-p: &p darwin_arm64\n" +
			replace(`exclude: ["5.2.0", ">= 5.90"]`, "<<: [*a, *b]", "darwin_arm64", "*p"),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, mustParse(t, "m.yaml", text), byText, cmpopts.IgnoreTypes(report.Position{})); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func problemsOf(t *testing.T, err error) report.Problems {
	t.Helper()
	problems, ok := errors.AsType[report.Problems](err)
	if !ok || len(problems) == 0 {
		t.Fatalf("want problems, got %v", err)
	}
	for _, p := range problems {
		if p.Severity != report.Mistake || p.At.File == "" || p.Remedy == "" {
			t.Errorf("incomplete problem: %+v", p)
		}
	}
	return problems
}

func TestKeyFiles(t *testing.T) {
	dir := t.TempDir()
	entity := must(openpgp.NewEntity("Acme", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))
	var public, private bytes.Buffer
	if err := errors.Join(entity.Serialize(&public), entity.SerializePrivate(&private, nil)); err != nil {
		t.Fatal(err)
	}
	testenv.WriteFile(t, filepath.Join(dir, "keys", "acme.gpg"), public.String())
	testenv.WriteFile(t, filepath.Join(dir, "keys", "secret.gpg"), private.String())
	const manifest = "platforms: all\nproviders:\n- {source: example.com/a/b, keys: keys/acme.gpg}\n- {source: example.com/a/b, keys: ./keys/acme.gpg}\n"
	path := filepath.Join(dir, "mirror.yaml")
	for _, p := range mustParse(t, path, manifest).Providers {
		if !p.Keys.Allows(hashing.Fingerprint(fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint))) {
			t.Errorf("the key is not pinned: %+v", p.Keys)
		}
	}
	armored := strings.ReplaceAll(must(hashing.ParseKeys(public.Bytes()))[0].Armor, "\n", "\r\n")
	testenv.WriteFile(t, filepath.Join(dir, "keys", "powershell.asc"), must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(armored)))
	mustParse(t, path, strings.ReplaceAll(manifest, "acme.gpg", "powershell.asc"))
	_, err := Parse(path, []byte(strings.Replace(manifest, "acme.gpg", "secret.gpg", 1)))
	if problems := problemsOf(t, err); !strings.Contains(problems[0].Message, "private key") {
		t.Error(problems)
	}
}

func TestLockFiles(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "[repo]")
	write := func(sub, version string) string {
		return testenv.WriteFile(t, filepath.Join(dir, sub, ".terraform.lock.hcl"),
			"\nprovider \"example.com/a/b\" {\n  version = \""+version+"\"\n  hashes = [\"h1:x\"]\n}\n")
	}
	dev, prod := write("envs/dev", "1.0.0"), write("envs/eu/prod", "2.0.0")
	write("envs/dev/.terraform/modules/vpc", "3.0.0")
	write("envs/dev/.terragrunt-cache/x", "4.0.0")
	path := testenv.WriteFile(t, filepath.Join(dir, "ci", "mirror.yaml"),
		"platforms: all\nlock_files: [../envs/**/.terraform.lock.hcl, ../envs/dev/.terraform.lock.hcl]\n")
	lock := func(file, version string) Lock {
		return Lock{provider.MustAddress("example.com/a/b"), provider.MustVersion(version), []hashing.Hash{"h1:x"}, report.Position{File: file, Line: 2}}
	}
	if diff := cmp.Diff([]Lock{lock(dev, "1.0.0"), lock(prod, "2.0.0")}, must(Load(path)).Locks); diff != "" {
		t.Error(diff)
	}
	write("envs/dev", "v1")
	_, err := Load(path)
	if at := problemsOf(t, err)[0].At; at != (report.Position{File: dev, Line: 3}) {
		t.Errorf("a broken lock file is reported at %s", at)
	}
}

func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestLimitsAreRefusedCheaply(t *testing.T) {
	bomb, merges := "x-0: &a0 [linux_amd64]\n", "x-0: &a0 {latest: 1}\n"
	for i := 1; i < 80; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%[2]d, *a%[2]d]\n", i, i-1)
		merges += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%[2]d, *a%[2]d]}\n", i, i-1)
	}
	for name, text := range map[string]string{
		"aliases": bomb + "platforms: *a79\n", "merges": merges + "providers: *a79\n", "cycle": "providers: &p {<<: *p}\n", "size": "",
		"values": "platforms: [" + strings.Repeat("a,", 1<<20) + "]",
	} {
		path := testenv.WriteFile(t, filepath.Join(t.TempDir(), "mirror.yaml"), text)
		if name == "size" {
			if err := os.Truncate(path, 256<<20); err != nil {
				t.Fatal(err)
			}
		}
		var err error
		if used := allocated(func() { _, err = Load(path) }); used > 32<<20 {
			t.Errorf("%s: allocated %d bytes", name, used)
		}
		if problems := problemsOf(t, err); !strings.Contains(problems[0].Message, "larger than the limit") {
			t.Errorf("%s: %v", name, problems)
		}
	}
}

func manyProviders(n int) []byte {
	text := []byte("registries: registry.terraform.io\nplatforms: &p [linux_amd64, darwin_arm64]\nproviders:\n")
	for i := range n {
		text = fmt.Appendf(text, "  - source: acme/p%d\n    versions: '~> 1.%d'\n    platforms: *p\n", i/2, i)
	}
	return text
}

func TestWorkGrowsWithTheManifest(t *testing.T) {
	cost := func(n int) uint64 {
		text := manyProviders(n)
		return allocated(func() {
			if got := len(must(Parse("m.yaml", text)).Providers); got != n {
				t.Errorf("got %d providers, want %d", got, n)
			}
		})
	}
	if small, large := cost(500), cost(5000); large > 15*small {
		t.Errorf("ten times the providers allocate %d bytes against %d", large, small)
	}
}

func BenchmarkParse(b *testing.B) {
	for _, n := range []int{5000, 50000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			text := manyProviders(n)
			for b.Loop() {
				must(Parse("m.yaml", text))
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	f.Add(full)
	for _, c := range mistakes {
		f.Add(c.manifest())
	}
	path := filepath.Join(f.TempDir(), "mirror.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		if lower := strings.ToLower(text); strings.Contains(lower, "file") && (strings.Contains(text, "*") || strings.Contains(text, "/")) {
			t.Skip("it could name any of this machine's files")
		}
		m, err := Parse(path, []byte(text))
		if err != nil {
			_ = problemsOf(t, err)
			return
		}
		if len(m.Sources) == 0 || m.Output == "" || (!m.Platforms.All && len(m.Platforms.List) == 0) || len(m.Providers) == 0 {
			t.Errorf("accepted an incomplete manifest: %+v", m)
		}
		for _, p := range m.Providers {
			if p.Address.Host == "" || p.Latest < 1 || len(p.Versions) == 0 {
				t.Errorf("accepted an incomplete provider: %+v", p)
			}
		}
	})
}
