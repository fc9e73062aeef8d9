package cliconfig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/testenv"
)

// home makes a home folder with these files the only configuration in sight.
func home(t *testing.T, files map[string]string) string {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("the paths and the helper script are Unix's")
	}
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	for _, name := range []string{"TF_CLI_CONFIG_FILE", "TERRAFORM_CONFIG", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "NETRC"} {
		t.Setenv(name, "")
	}
	for name, content := range files {
		if err := os.Chmod(testenv.WriteFile(t, filepath.Join(dir, name), content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func load(t *testing.T) *Config {
	t.Helper()
	c, err := Load()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantTokens(t *testing.T, c *Config, want map[provider.Host]string) {
	t.Helper()
	for host, token := range want {
		if got, err := c.Token(t.Context(), host); got != token || err != nil {
			t.Errorf("the token of %s is %q, %v; want %q", host, got, err, token)
		}
	}
}

func credentials(token string, hosts ...string) (text string) {
	for _, host := range hosts {
		text += fmt.Sprintf("credentials %q {\n  token = %q\n}\n", host, token)
	}
	return text
}

func TestSearchOrder(t *testing.T) {
	dir := home(t, map[string]string{
		".terraformrc":                       credentials("terraformrc", "A.test:443", "b.test", "c.test", "d.test", "a.test:8443"),
		".tofurc":                            "\ufeff" + strings.ReplaceAll(credentials("tofurc", "b.test"), "\n", "\r\n"),
		".terraform.d/credentials.tfrc.json": `{"credentials": {"c.test": {"token": "login"}, "d.test": {"token": "login"}}}`,
		".terraform.d/z.tfrc":                credentials("z", "d.test"),
		".terraform.d/zz.tfrc.bak":           credentials("backup", "d.test"),
		"xdg/opentofu/tofurc":                credentials("xdg", "e.test"),
		"named":                              credentials("named", "a.test"),
	})
	t.Setenv("XDG_CONFIG_HOME", filepath.Join(dir, "xdg"))
	wantTokens(t, load(t), map[provider.Host]string{
		"a.test": "terraformrc", "a.test:8443": "terraformrc", "b.test": "tofurc", "b.test:8443": "", "c.test": "login", "d.test": "z", "e.test": "",
	})

	t.Setenv("TF_CLI_CONFIG_FILE", filepath.Join(dir, "named"))
	wantTokens(t, load(t), map[provider.Host]string{"a.test": "named", "c.test": ""})

	t.Setenv("TF_CLI_CONFIG_FILE", filepath.Join(dir, "absent"))
	if c := load(t); len(c.Warnings) != 1 {
		t.Errorf("a missing file gives the warnings %v", c.Warnings)
	}

	t.Setenv("TF_CLI_CONFIG_FILE", "")
	t.Setenv("HOME", t.TempDir())
	wantTokens(t, load(t), map[provider.Host]string{"e.test": "xdg"})
}

func TestTokenVariables(t *testing.T) {
	home(t, map[string]string{".terraformrc": credentials("file", "my-reg.test", "empty.test")})
	t.Setenv("TF_TOKEN_MY__REG_test", "variable\n")
	t.Setenv("TF_TOKEN_xn____caf__dma_test", "punycode")
	t.Setenv("TF_TOKEN_empty_test", "")
	wantTokens(t, load(t), map[provider.Host]string{"my-reg.test": "variable", "xn--caf-dma.test": "punycode", "empty.test": "file"})
}

const nativeSyntax = `
plugin_cache_dir = "$HOME/cache"
host "Reg.test" {
  services = { "providers.v1" = "https://other.test/v1/", "login.v1" = { client = "x" } }
}
host "relative.test" { services { "providers.v1" = "/p/" } }
host "modules.test" { services = { "modules.v1" = "/m/" } }
provider_installation {
  dev_overrides { "a/b" = "/src" }
  network_mirror {
    url     = "https://mirror.test/"
    include = ["a/*"]
  }
  filesystem_mirror { path = "/mirror" }
  direct { exclude = ["a/*"] }
}
`

const jsonSyntax = `{
  "host": {
    "Reg.test": {"services": {"providers.v1": "https://other.test/v1/"}},
    "relative.test": {"services": {"providers.v1": "/p/"}},
    "modules.test": {"services": {"modules.v1": "/m/"}}
  },
  "provider_installation": {
    "network_mirror": [{"url": "https://mirror.test/", "include": ["a/*"]}],
    "filesystem_mirror": {"path": "/mirror"},
    "direct": [{"exclude": ["a/*"]}]
  }
}`

func TestHostsAndInstallation(t *testing.T) {
	flattened := strings.NewReplacer(`[{`, `{`, `}]`, `}`).Replace(jsonSyntax)
	for _, text := range []string{nativeSyntax, jsonSyntax, flattened} {
		home(t, map[string]string{".terraformrc": text})
		c := load(t)
		for host, want := range map[provider.Host]string{
			"reg.test": "https://other.test/v1/ true", "relative.test": "https://relative.test/p/ true", "modules.test": "<nil> true", "other.test": "<nil> false",
		} {
			if got := fmt.Sprint(c.ProvidersURL(host)); got != want {
				t.Errorf("%s: got %s, want %s in\n%s", host, got, want, text)
			}
		}
		want := []Method{
			{Kind: "network_mirror", Location: "https://mirror.test/", Include: []string{"a/*"}},
			{Kind: "filesystem_mirror", Location: "/mirror"},
			{Kind: "direct", Exclude: []string{"a/*"}},
		}
		if diff := cmp.Diff(want, c.Installation, cmpopts.IgnoreTypes(report.Position{})); diff != "" {
			t.Errorf("%s\n%s", diff, text)
		}
	}
}

var broken = map[string]int{
	"credentials \"a.test\" {\n  token = hunter2\n}":                                 2,
	"credentials \"a.test\" {\n  token = \"hunter2\n}":                               2,
	"\ncredentials \"a.test\" {\n  token = [\"hunter2\"]\n}":                         2,
	"credentials \"hunter2 x\" {\n  token = \"x\"\n}":                                1,
	"\ncredentials = \"hunter2\"":                                                    2,
	"{\"credentials\": {\"a.test\":\n{\"token\": hunter2}}}":                         2,
	"{\"credentials\": {\"a.test\":\n{\"token\": \"hunter2\"":                        2,
	`host "a.test" { services = { "providers.v1" = "https://me:hunter2@a.test/" } }`: 1,
}

func TestErrorsGiveTheLineAndNoSecret(t *testing.T) {
	for text, line := range broken {
		dir := home(t, map[string]string{".terraformrc": text})
		_, err := Load()
		p, ok := errors.AsType[*report.Problem](err)
		if !ok || p.At != (report.Position{File: filepath.Join(dir, ".terraformrc"), Line: line}) || strings.Contains(fmt.Sprint(*p), "hunter2") {
			t.Errorf("%s\nwant line %d and no secret, got %v", text, line, err)
		}
	}
}

func TestHelper(t *testing.T) {
	dir := home(t, map[string]string{
		".terraformrc": credentials("file", "file.test") + `credentials_helper "vault" { args = ["--key", "hunter2"] }`,
		".terraform.d/plugins/terraform-credentials-vault_v1.9.0": "#!/bin/sh\nexit 9\n",
		".terraform.d/plugins/" + testenv.Platform + "/terraform-credentials-vault_v1.10.0": `#!/bin/sh
echo "$*" >> "$HOME/calls"
case $4 in
a.test) echo '{"token": "helped"}' ;;
failing.test) echo hunter2; echo hunter2 >&2; exit 3 ;;
garbled.test) echo hunter2 ;;
*) echo '{}' ;;
esac
`,
	})
	c := load(t)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			wantTokens(t, c, map[provider.Host]string{"a.test": "helped", "none.test": "", "file.test": "file"})
			for _, host := range []provider.Host{"failing.test", "garbled.test"} {
				_, err := c.Token(t.Context(), host)
				if p, ok := errors.AsType[*report.Problem](err); !ok || strings.Contains(fmt.Sprint(*p), "hunter2") {
					t.Errorf("%s: want an error with no secret, got %v", host, err)
				}
			}
		})
	}
	group.Wait()
	calls, _ := os.ReadFile(filepath.Join(dir, "calls"))
	if strings.Count(string(calls), "--key hunter2 get ") != 4 {
		t.Errorf("want one call for each of four hosts, got\n%s", calls)
	}
}

func TestMissingHelperIsAWarning(t *testing.T) {
	home(t, map[string]string{".terraformrc": `credentials_helper "vault" {}`})
	c := load(t)
	wantTokens(t, c, map[provider.Host]string{"a.test": ""})
	if len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0].Message, "terraform-credentials-vault") {
		t.Errorf("got the warnings %v", c.Warnings)
	}
}

const netrc = `# machine comment.test login no password no
machine A.test login default password p#1 # trailing
macdef init
machine macro.test login no password no

machine b.test
  account x
  password "two \"words\""
  login machine
machine b.test:8443 login port password p
machine a.test login second password second
default login anyone password anywhere
machine cut.test login`

func TestLogin(t *testing.T) {
	dir := home(t, map[string]string{".netrc": strings.ReplaceAll(netrc, "\n", "\r\n"), "other": "machine a.test login o password p"})
	c := load(t)
	for host, want := range map[string]string{
		"a.TEST": "default p#1", "a.test:8443": "default p#1", "b.test": `machine two "words"`, "b.test:8443": "port p",
		"comment.test": "", "macro.test": "", "default": "", "other.test": "", "cut.test": "", "": "",
	} {
		if user, password, ok := c.Login(host); strings.TrimSpace(user+" "+password) != want || ok != (want != "") {
			t.Errorf("%s: got %q, %q, %t; want %q", host, user, password, ok, want)
		}
	}
	t.Setenv("NETRC", filepath.Join(dir, "other"))
	if user, _, _ := load(t).Login("a.test"); user != "o" {
		t.Errorf("with NETRC, the user is %q", user)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{nativeSyntax, jsonSyntax, netrc, `credentials_helper "x" { args = ["hunter2"] }`} {
		f.Add(text)
	}
	for text := range broken {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parseNetrc(text)
		err := newConfig().parse("rc", text)
		// An error may name a block's host, so only a token can be told from it.
		if err != nil && strings.Contains(err.Error(), "hunter2") && strings.Count(text, "hunter2") == strings.Count(text, `token = "hunter2`) {
			t.Errorf("the error holds the token: %v", err)
		}
		if p, ok := errors.AsType[*report.Problem](err); err != nil && (!ok || p.At.File != "rc") {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
