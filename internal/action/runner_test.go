package action_test

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/mirrorform/mirrorform/internal/testenv"
)

// definition is action.yml. A key that is not here fails the test, so that the
// runner below ignores nothing that a real one would obey.
type definition struct {
	Name, Description string
	Branding          map[string]string
	Inputs            map[string]struct{ Description, Default string }
	Outputs           map[string]struct{ Description, Value string }
	Runs              struct {
		Using string
		Steps []step
	}
}

type step struct {
	Name, ID, If, Uses, Shell, Run string
	With, Env                      map[string]string
}

func checkout(t *testing.T) string {
	t.Helper()
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	return root
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func readDefinition(t *testing.T) (d definition) {
	t.Helper()
	decoder := yaml.NewDecoder(strings.NewReader(readFile(t, "../../action.yml")))
	decoder.KnownFields(true)
	if err := decoder.Decode(&d); err != nil {
		t.Fatal(err)
	}
	return d
}

func goEnv(t *testing.T, name string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "env", name).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(out))
}

// job stands in for a GitHub Actions runner.
type job struct {
	t         *testing.T
	workspace string
	// env is what each step starts with.
	env map[string]string
	// cached holds the keys in the repository's cache.
	cached map[string]bool
	// cancel, once closed, has the step's own process interrupted, and none of its children.
	cancel <-chan struct{}
}

// newJob has an empty home and an empty workspace, and this machine's Go and its caches.
func newJob(t *testing.T, temp string, env ...string) *job {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("this stand-in for a runner knows only Unix paths")
	}
	testenv.Tool(t, "bash")
	j := &job{t: t, workspace: t.TempDir(), cached: map[string]bool{}}
	j.env = map[string]string{
		"GITHUB_ACTIONS": "true", "GITHUB_ACTION_PATH": checkout(t), "GITHUB_WORKSPACE": j.workspace, "PWD": j.workspace,
		"RUNNER_TEMP": temp, "RUNNER_OS": runtime.GOOS, "RUNNER_ARCH": runtime.GOARCH,
	}
	for _, pair := range append(testenv.GoEnviron(t), env...) {
		name, value, _ := strings.Cut(pair, "=")
		j.env[name] = value
	}
	return j
}

func (j *job) write(name, content string) {
	j.t.Helper()
	testenv.WriteFile(j.t, filepath.Join(j.workspace, name), content)
}

// use is one use of the action.
type use struct {
	*job
	inputs map[string]string
	// values are the expressions that have a value so far.
	values map[string]string

	exitCode     int
	log, summary string
	outputs      map[string]string
	// used names the other actions that ran.
	used []string
}

// use runs all of the action's steps.
func (j *job) use(with map[string]string) *use {
	j.t.Helper()
	return j.useSteps(readDefinition(j.t).Runs.Steps, with, map[string]string{})
}

// useBuilt runs only the last step, with the binary of an earlier use.
func (j *job) useBuilt(binary string, with map[string]string) *use {
	j.t.Helper()
	steps := readDefinition(j.t).Runs.Steps
	return j.useSteps(steps[len(steps)-1:], with, map[string]string{"steps.build.outputs.binary": binary})
}

func (j *job) useSteps(steps []step, with, values map[string]string) *use {
	j.t.Helper()
	d := readDefinition(j.t)
	u := &use{job: j, inputs: map[string]string{}, values: values, outputs: map[string]string{}}
	for name, input := range d.Inputs {
		u.inputs[name] = input.Default
	}
	maps.Copy(u.inputs, with) // a runner passes on undeclared inputs too
	for _, s := range steps {
		if u.exitCode != 0 || !u.holds(s.If) {
			continue
		}
		run := u.script
		if s.Uses != "" {
			run = u.standIn
		}
		for name, value := range run(s) {
			u.values["steps."+s.ID+".outputs."+name] = value
		}
	}
	for name, output := range d.Outputs {
		u.outputs[name] = u.expand(output.Value)
	}
	return u
}

var (
	expression = regexp.MustCompile(`\$\{\{ (.*?) \}\}`)
	stepOutput = regexp.MustCompile(`^steps\.[\w-]+\.outputs\.[\w-]+$`)
	inequality = regexp.MustCompile(`^(\S+) != '(\w*)'$`)
)

func (u *use) expand(text string) string {
	return expression.ReplaceAllStringFunc(text, func(e string) string { return u.value(expression.FindStringSubmatch(e)[1]) })
}

func (u *use) value(e string) string {
	if value, declared := u.inputs[strings.TrimPrefix(e, "inputs.")]; declared {
		return value
	}
	if stepOutput.MatchString(e) {
		return u.values[e]
	}
	document, err := json.MarshalIndent(u.inputs, "", "  ")
	if e != "toJSON(inputs)" || err != nil {
		u.t.Fatalf("cannot evaluate %q: %v", e, err)
	}
	return string(document)
}

func (u *use) holds(condition string) bool {
	if condition == "" {
		return true
	}
	for term := range strings.SplitSeq(condition, " && ") {
		parts := inequality.FindStringSubmatch(term)
		if parts == nil {
			u.t.Fatalf("cannot evaluate %q", term)
		}
		if strings.EqualFold(u.value(parts[1]), parts[2]) {
			return false
		}
	}
	return true
}

// standIn leaves what another action would leave, with this machine's Go.
func (u *use) standIn(s step) map[string]string {
	name, _, _ := strings.Cut(s.Uses, "@")
	u.used = append(u.used, name)
	key := u.expand(s.With["key"])
	switch name {
	case "actions/setup-go":
		if version := u.expand(s.With["go-version"]); !strings.Contains(readFile(u.t, "../../go.mod"), "\ngo "+strings.TrimPrefix(version, "~")+"\n") {
			u.t.Errorf("setup-go is asked for %q, which is not what go.mod needs", version)
		}
		u.addPath(filepath.Join(goEnv(u.t, "GOROOT"), "bin"))
		u.env["GOTOOLCHAIN"] = "local"
	case "actions/cache/restore":
		if paths := u.expand(s.With["path"]); paths != u.env["GOCACHE"]+"\n"+u.env["GOMODCACHE"]+"\n" {
			u.t.Errorf("the cached paths are %q", paths)
		}
		if u.cached[key] {
			return map[string]string{"cache-hit": "true"}
		}
	case "actions/cache/save":
		u.cached[key] = true
	default:
		u.t.Fatalf("there is no stand-in for %s", s.Uses)
	}
	return nil
}

func (j *job) addPath(dir string) { j.env["PATH"] = dir + ":" + j.env["PATH"] }

func (u *use) script(s step) map[string]string {
	if s.Shell != "bash" {
		u.t.Fatalf("%s: the shell is %q", s.Name, s.Shell)
	}
	dir, env := u.t.TempDir(), maps.Clone(u.env)
	for name, value := range s.Env {
		env[name] = u.expand(value)
	}
	for _, name := range []string{"GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY"} {
		env[name] = testenv.WriteFile(u.t, filepath.Join(dir, name), "")
	}
	cmd := exec.CommandContext(u.t.Context(), "bash", "--noprofile", "--norc", "-eo", "pipefail",
		testenv.WriteFile(u.t, filepath.Join(dir, "step.sh"), u.expand(s.Run)))
	cmd.Dir = u.workspace
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	var log strings.Builder
	cmd.Stdout, cmd.Stderr = &log, &log
	if err := cmd.Start(); err != nil {
		u.t.Fatal(err)
	}
	if u.cancel != nil {
		go func() {
			<-u.cancel
			_ = cmd.Process.Signal(os.Interrupt) // the exit code tells
		}()
	}
	err := cmd.Wait()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		u.t.Fatal(err)
	}
	u.exitCode = cmd.ProcessState.ExitCode()
	u.log += log.String()
	u.summary += readFile(u.t, env["GITHUB_STEP_SUMMARY"])
	maps.Copy(u.env, readPairs(u.t, env["GITHUB_ENV"]))
	for line := range strings.Lines(readFile(u.t, env["GITHUB_PATH"])) {
		u.addPath(strings.TrimSuffix(line, "\n"))
	}
	return readPairs(u.t, env["GITHUB_OUTPUT"])
}

// readPairs reads a file of NAME=VALUE lines and NAME<<DELIMITER blocks.
func readPairs(t *testing.T, file string) map[string]string {
	t.Helper()
	pairs := map[string]string{}
	for rest := readFile(t, file); rest != ""; {
		var line string
		line, rest, _ = strings.Cut(rest, "\n")
		name, value, sound := strings.Cut(line, "=")
		if blockName, delimiter, isBlock := strings.Cut(name, "<<"); isBlock {
			name = blockName
			value, rest, sound = strings.Cut(rest, "\n"+delimiter+"\n")
		}
		if !sound {
			t.Fatalf("%s: a runner would refuse %q", file, line)
		}
		pairs[name] = value
	}
	return pairs
}

// want checks the exit code, and the outputs given as NAME=VALUE.
func (u *use) want(exitCode int, outputs ...string) {
	u.t.Helper()
	if u.exitCode != exitCode {
		u.t.Fatalf("exit code %d, want %d\n%s", u.exitCode, exitCode, u.log)
	}
	for _, pair := range outputs {
		if name, value, _ := strings.Cut(pair, "="); u.outputs[name] != value {
			u.t.Errorf("the output %s is %q, want %q\n%s", name, u.outputs[name], value, u.log)
		}
	}
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.4000s", part, text)
		}
	}
}
