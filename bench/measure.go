//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

type bench struct {
	plugins, cache, binary string
	runs, providers        int
	skipPeers              bool

	work     string
	env      []string
	cleanups []func()
	rows     []row
	team     *workload
}

func (b *bench) prepare() {
	check(os.MkdirAll(b.cache, 0o755))
	b.work = must(os.MkdirTemp(b.cache, "run-"))
	b.cleanups = append(b.cleanups, func() { check(os.RemoveAll(b.work)) })
	b.env = append(testenv.Environ(b.dir("home")), "SSL_CERT_FILE="+write(b.path("cert.pem"), string(testregistry.CertPEM())))
	if b.binary == "" {
		b.binary = b.path("mirrorform")
		out, err := exec.Command("go", "build", "-tags=disable_grpc_modules", "-o", b.binary, "github.com/mirrorform/mirrorform/cmd/mirrorform").CombinedOutput()
		expect(err == nil, "go build: %s", out)
	}
}

func (b *bench) cleanUp() {
	for _, cleanup := range slices.Backward(b.cleanups) {
		cleanup()
	}
}

func (b *bench) path(parts ...string) string { return filepath.Join(b.work, filepath.Join(parts...)) }

// dir returns an empty folder.
func (b *bench) dir(parts ...string) string {
	dir := b.path(parts...)
	check(os.RemoveAll(dir))
	check(os.MkdirAll(dir, 0o755))
	return dir
}

func write(path, content string) string {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, []byte(content), 0o644))
	return path
}

// command is a program to run.
type command struct {
	dir  string
	env  []string
	args []string
}

// cost is what running something took. Peak is resident memory in bytes.
type cost struct {
	Wall, CPU time.Duration
	Peak      int64
	output    string
}

func (c cost) plus(other cost) cost {
	return cost{Wall: c.Wall + other.Wall, CPU: c.CPU + other.CPU, Peak: max(c.Peak, other.Peak)}
}

// helpers are what this program does when it starts itself again.
var helpers = map[string]func(args []string){"-measure": measure, "-floor": floor}

// measure runs a command and writes its cost to a file. It is a process of its
// own because Linux starts a child's peak memory at that of its parent.
func measure(args []string) {
	cmd := exec.Command(args[1], args[2:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	start := time.Now()
	check(cmd.Run())
	state := cmd.ProcessState
	c := cost{Wall: time.Since(start), CPU: state.UserTime() + state.SystemTime(), Peak: state.SysUsage().(*syscall.Rusage).Maxrss << 10}
	write(args[0], string(must(json.Marshal(c))))
}

// run runs a command once, with no earlier writes left for the disk to do.
func (b *bench) run(c command) cost {
	syscall.Sync()
	cmd := exec.Command(must(os.Executable()), append([]string{"-measure", b.path("cost.json")}, c.args...)...)
	cmd.Dir, cmd.Env = cmp.Or(c.dir, b.work), slices.Concat(b.env, c.env)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	expect(err == nil, "%s: %v\n%s\n%s", strings.Join(c.args[:min(len(c.args), 12)], " "), err, tail(string(output)), tail(stderr.String()))
	result := cost{output: string(output)}
	check(json.Unmarshal(must(os.ReadFile(b.path("cost.json"))), &result))
	return result
}

func tail(text string) string { return text[max(0, len(text)-1000):] }

// median repeats a measurement unless it is slow, and gives the highest peak of memory.
func (b *bench) median(once func() cost) cost {
	costs := []cost{once()}
	for len(costs) < b.runs && costs[0].Wall < 10*time.Second {
		costs = append(costs, once())
	}
	slices.SortFunc(costs, func(a, b cost) int { return cmp.Compare(a.Wall, b.Wall) })
	middle := costs[len(costs)/2]
	middle.Peak = slices.MaxFunc(costs, func(a, b cost) int { return cmp.Compare(a.Peak, b.Peak) }).Peak
	return middle
}

// peer is median for another program.
func (b *bench) peer(once func() cost) cost {
	if b.skipPeers {
		return cost{}
	}
	return b.median(once)
}

// row is one line of the result.
type row struct {
	work, peerName, note string
	ours, theirs         cost
	// speedup is the least ratio wanted and memory the most, if not zero.
	speedup float64
	memory  int64
}

const mib = 1 << 20

func (r row) ratio() float64 { return r.theirs.Wall.Seconds() / r.ours.Wall.Seconds() }

func (r row) missed() bool {
	return r.theirs.Wall > 0 && r.ratio() < r.speedup || r.memory > 0 && r.ours.Peak > r.memory
}

func (b *bench) add(r row) {
	b.rows = append(b.rows, r)
	log.Printf("%s cpu %.2f s", r, r.ours.CPU.Seconds())
}

func (r row) String() string {
	show := func(c cost) string {
		if c.Peak == 0 {
			return fmt.Sprintf("%.3g s", c.Wall.Seconds())
		}
		return fmt.Sprintf("%.3g s, %d MiB", c.Wall.Seconds(), c.Peak/mib)
	}
	var peer, ratio string
	var targets []string
	if r.theirs.Wall > 0 {
		peer, ratio = r.peerName+": "+show(r.theirs), fmt.Sprintf("%.2f×", r.ratio())
	}
	if r.speedup > 0 {
		targets = append(targets, fmt.Sprintf("%g×", r.speedup))
	}
	if r.memory > 0 {
		targets = append(targets, fmt.Sprintf("%d MiB", r.memory/mib))
	}
	if r.missed() {
		targets = append(targets, "**missed**")
	}
	return "| " + strings.Join([]string{r.work, show(r.ours), peer, ratio, strings.Join(targets, ", "), r.note}, " | ") + " |"
}

func (b *bench) table() string {
	lines := []string{"| Work | mirrorform | Peer | Ratio | Target | Notes |", "|---|---|---|---|---|---|"}
	for _, r := range b.rows {
		lines = append(lines, r.String())
	}
	return strings.Join(lines, "\n") + "\n"
}
