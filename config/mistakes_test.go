package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"
)

// mistake is a manifest with one fault. Text that does not start with "=" is
// added to a sound manifest, from line 5 on.
type mistake struct {
	text string
	line int
	says string
	// beyondSchema marks what only the parser can find.
	beyondSchema bool
}

func (m mistake) manifest() string {
	if whole, ok := strings.CutPrefix(m.text, "="); ok {
		return whole
	}
	return "registries: [registry.terraform.io]\nplatforms: [linux_amd64]\nproviders:\n  - source: hashicorp/aws\n" + m.text + "\n"
}

var mistakes = []mistake{
	{"=", 1, "empty", false},
	{"=```yaml\nplatforms: all\n```\n", 1, "code fence", false},
	{"=- a\n", 1, "must be a mapping", false},
	{"=providers: [example.com/a/b]\n", 1, "no platforms", false},
	{"=platforms: all\n", 1, "nothing to mirror", false},
	{"=platforms: all\nproviders: []\n", 1, "nothing to mirror", true},
	{"=platform: all\nproviders: [example.com/a/b]\n", 1, "did you mean platforms?", false},
	{"=platforms: all\nproviders:\n- a/b\n- c/d\n", 3, "add `registries:", true},
	{"=registries: https://registry.terraform.io\nplatforms: all\nproviders: a/b\n", 1, "not a URL", false},
	{"    version: 1.2.3", 5, "did you mean versions?", false},
	{"    colour: red", 5, "the keys here are source, versions", false},
	{"    source: hashicorp/null", 5, "already given on line 4", false},
	{"Platforms: all", 5, "already given on line 2", false},
	{"  - versions: 1.0", 5, "has no source", false},
	{"  - name: a/b", 5, "did you mean source?", false},
	{"  - source: a/b/c/d", 5, "NAMESPACE/TYPE", false},
	{"  - source: https://me:hunter2@registry.terraform.io/a/b", 5, "not a provider's address", false},
	{"  - terraform.io/builtin/terraform", 5, "part of the client", true},
	{"  -", 5, "empty entry", false},
	{"    versions: >= 1.0", 5, "in quotes", false},
	{"    versions: != 1.0", 5, "in quotes", true},
	{"    versions: [1.0, >= 2.0]", 5, "in quotes", false},
	{"    versions: v1.2.3", 5, "write 1.2.3", false},
	{"    versions: latest", 5, "leave versions out", false},
	{"    versions: “1.0”", 5, "straight quotes", false},
	{"    versions: []", 5, "empty list", false},
	{"    versions:", 5, "no value", false},
	{`    exclude: [""]`, 5, "empty", false},
	{`    exclude: [","]`, 5, "empty", false},
	{"    latest: 0", 5, "from 1 up", false},
	{"    latest: true", 5, "such as 3, or all", false},
	{"\tlatest: 2", 5, "no tabs", false},
	{"    latest:2\n    versions: 1", 5, "space after the colon", false},
	{"    platforms: [linux_x86_64]", 5, "did you mean linux_amd64?", false},
	{"    platforms: [macos_arm64]", 5, "did you mean darwin_arm64?", false},
	{"    platforms: [linux/aarch64]", 5, "did you mean linux_arm64?", false},
	{"    platforms: [widnows-amd64]", 5, "did you mean windows_amd64?", false},
	{"    platforms: linux_amd64, darwin_arm64", 5, "in brackets", false},
	{"    platforms: [all, linux_amd64]", 5, "beside other", false},
	{"    keys: []", 5, "empty list", false},
	{"    keys:", 5, "no value", false},
	{"    keys: 34365D9472D7468F", 5, "not a full key fingerprint", true},
	{"    keys: absent.asc", 5, "absent.asc", true},
	{"    allow_unsigned: maybe", 5, "true or false", false},
	{"  - {source: registry.terraform.io/hashicorp/aws, allow_unsigned: true}", 5, "trusted differently on line 4", true},
	{"  - {source: hashicorp/aws, keys: " + fingerprint + "}", 5, "trusted differently on line 4", true},
	{"lock_files: envs/**/.terraform.lock.hcl", 5, "matches no file", true},
	{"sources: []", 5, "empty list", false},
	{"sources: [registry]", 5, "no kind of source", false},
	{"sources: [{include: a/b}]", 5, "what kind", false},
	{"sources: [{direct: {}, filesystem_mirror: x}]", 5, "both direct and filesystem_mirror", false},
	{"sources:\n- direct:\n    exclude: a/b", 7, "same indentation", false},
	{"sources:\n- direct:\n  include: [*/*/*]", 7, "in quotes", false},
	{"sources: [{direct: {}, include: '*/a/b'}]", 5, "must be * too", false},
	{"sources: [{direct: {}, include: 'example.com/*'}]", 5, `"example.com/*/*"?`, true},
	{"sources: [network_mirror: http://example.com/]", 5, "must use https", false},
	{"sources: [network_mirror: https://me:hunter2@example.com/]", 5, "user name or password", false},
	{"sources: [network_mirror: https://hunter2@example.com/]", 5, "user name or password", false},
	{"sources: [network_mirror: 'https://example.com/?token=hunter2']", 5, "? or #", false},
	{"sources: [network_mirror: https://me:hunter2/x@example.com/]", 5, "not a valid URL", true},
	{"output: s3://bucket", 5, "is a URL", true},
	{"publish: https://example.com/", 5, "read-only", false},
	{"publish: s3:/bucket", 5, "s3://", false},
	{"publish: ftp://example.com/x", 5, "azblob://", false},
	{"publish: sftp://me:hunter2@example.com/x", 5, "password", false},
	{"publish: [s3://b/p, s3://b/p/]", 5, "already given", true},
	{"publish: {url: out, sse_kms_key: k}", 5, "only to s3:// and gs://", false},
	{"publish: {url: s3://b, cloudfront: d111.cloudfront.net}", 5, "distribution's ID", false},
	{"publish: {url: out, pages: netlify}", 5, "github, gitlab or cloudflare", false},
	{"retention: {grace: 1h}", 5, "no keep", false},
	{"retention: {keep: -1}", 5, "from 0 up", false},
	{"min_age: 7", 5, "36h or 7d", false},
	{"min_age: 1M", 5, "36h or 7d", false},
	{"min_age: -1h", 5, "36h or 7d", false},
	{"ca_file: absent.pem", 5, "absent.pem", true},
	{"# caf\xe9", 5, "UTF-8", false},
	{"---\noutput: x", 5, "second YAML document", true},
}

func validate(t *testing.T) func(manifest string) error {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", must(jsonschema.UnmarshalJSON(bytes.NewReader(Schema)))); err != nil {
		t.Fatal(err)
	}
	schema := must(compiler.Compile("schema.json"))
	return func(manifest string) error {
		var value any
		if err := yaml.Unmarshal([]byte(manifest), &value); err != nil {
			return err
		}
		return schema.Validate(value)
	}
}

func TestMistakes(t *testing.T) {
	path, validate := filepath.Join(t.TempDir(), "mirror.yaml"), validate(t)
	for _, c := range mistakes {
		t.Run(c.text, func(t *testing.T) {
			_, err := Parse(path, []byte(c.manifest()))
			problems := problemsOf(t, err)
			said := fmt.Sprintf("%v; %s", problems, problems[0].Remedy)
			if len(problems) != 1 || problems[0].At.Line != c.line || !strings.Contains(said, c.says) || strings.Contains(said, "hunter2") {
				t.Errorf("want one mistake on line %d that says %q and no secret, got %s", c.line, c.says, said)
			}
			if err := validate(c.manifest()); (err == nil) != c.beyondSchema {
				t.Errorf("beyondSchema is %t, and the schema says: %v", c.beyondSchema, err)
			}
		})
	}
}

func TestAllMistakesAtOnce(t *testing.T) {
	_, err := Parse("m.yaml", []byte("min_age: soon\nproviders:\n- source: a/b\n  latest: none\n  verions: 1\nplatforms: [mac_arm64]\nsite: 2\n"))
	var lines []int
	for _, p := range problemsOf(t, err) {
		lines = append(lines, p.At.Line)
	}
	if !slices.Equal(lines, []int{1, 3, 4, 5, 6, 7}) {
		t.Errorf("got lines %v:\n%v", lines, err)
	}
}

func TestSchemaAcceptsSoundManifests(t *testing.T) {
	manifests := []string{full, "platforms: linux_arm\nproviders: {source: example.com/a/b, versions: '>= 1.0.0-rc1, < 2', exclude: []}\nmin_age: 0\n"}
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(must(os.ReadFile("../docs/manifest.md"))), -1) {
		manifests = append(manifests, block[1])
	}
	validate := validate(t)
	for _, manifest := range manifests {
		mustParse(t, "m.yaml", manifest)
		if err := validate(manifest); err != nil {
			t.Errorf("%v\n%s", err, manifest)
		}
	}
}

func TestSchemaAndDocsHaveTheParsersKeys(t *testing.T) {
	type node struct {
		Properties, Definitions map[string]json.RawMessage
		Pattern                 string
	}
	decode := func(data []byte) (n node) {
		if err := json.Unmarshal(data, &n); err != nil {
			t.Fatal(err)
		}
		return n
	}
	root, docs := decode(Schema), string(must(os.ReadFile("../docs/manifest.md")))
	for _, c := range []struct {
		schema []byte
		keys   []string
	}{
		{Schema, manifestKeys}, {root.Properties["retention"], retentionKeys}, {root.Definitions["provider"], providerKeys},
		{root.Definitions["source"], sourceKeys}, {root.Definitions["target"], targetKeys},
	} {
		if diff := cmp.Diff(slices.Sorted(slices.Values(c.keys)), slices.Sorted(maps.Keys(decode(c.schema).Properties))); diff != "" {
			t.Error(diff)
		}
		for _, key := range c.keys {
			if !strings.Contains(docs, "`"+key+"`") {
				t.Errorf("docs/manifest.md lacks %s", key)
			}
		}
	}
	if got, want := decode(root.Definitions["platform"]).Pattern, "^("+strings.Join(systems, "|")+")_("+strings.Join(arches, "|")+")$"; got != want {
		t.Errorf("the schema's platforms are %s, want %s", got, want)
	}
}
