// Package bench times tfrun beside its peers, on daemons of its own. `make bench`
// runs it. Each benchmark prints a table, and checks that the work was done.
package bench

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

func TestMain(m *testing.M) { os.Exit(testhost.Main(m)) }

// rig is what one benchmark works with.
type rig struct {
	*testing.B
	dir, tfrun string
	docker     *testhost.Host
}

func newRig(b *testing.B) *rig {
	tfrun, err := filepath.Abs("../../../bin/tfrun")
	if _, statErr := os.Stat(tfrun); err != nil || statErr != nil {
		b.Fatal("run `make bench`, which builds bin/tfrun first")
	}
	return &rig{B: b, dir: b.TempDir(), tfrun: tfrun}
}

func newDockerRig(b *testing.B) *rig {
	r := newRig(b)
	r.docker = testhost.Start(b)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) write(name, content string) string {
	path := filepath.Join(r.dir, name)
	r.must(os.WriteFile(path, []byte(content), 0o644))
	return path
}

// job writes a TFJob whose workers must all finish. Container is more of their container's fields.
func (r *rig) job(name string, workers int, container string) string {
	return r.write(name+".yaml", fmt.Sprintf(`apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: %s}
spec:
  successPolicy: AllWorkers
  tfReplicaSpecs:
    Worker:
      replicas: %d
      template: {spec: {terminationGracePeriodSeconds: 0, containers: [{name: tensorflow, image: %q, %s}]}}
`, name, workers, testhost.Busybox, container))
}

// prepare gives a command the rig's state directory, and no engine but the rig's.
func (r *rig) prepare(cmd *exec.Cmd) *exec.Cmd {
	host := "unix://" + filepath.Join(r.dir, "no-docker.sock")
	if r.docker != nil {
		host = r.docker.DockerHost()
	}
	cmd.Env = append(cmd.Environ(), "TFRUN_STATE_DIR="+filepath.Join(r.dir, "state"), "TFRUN_CLAIMS_DIR="+filepath.Join(r.dir, "claims"),
		"DOCKER_HOST="+host, "CONTAINERD_ADDRESS="+filepath.Join(r.dir, "no-containerd.sock"))
	return cmd
}

func (r *rig) command(program string, args ...string) *exec.Cmd {
	return r.prepare(exec.Command(program, args...))
}

// run gives the standard output of a command that must succeed, unless that already leads elsewhere.
func (r *rig) run(cmd *exec.Cmd) string {
	r.Helper()
	var stdout, stderr bytes.Buffer
	if cmd.Stderr = &stderr; cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	if err := cmd.Run(); err != nil {
		r.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return stdout.String()
}

func (r *rig) ok(args ...string) string {
	r.Helper()
	return r.run(r.command(r.tfrun, args...))
}

// beside is ok for a tfrun that shares a containerd's mounts.
func (r *rig) beside(containerd *testhost.Containerd) func(args ...string) string {
	return func(args ...string) string {
		cmd := r.prepare(containerd.Command(r.dir, r.tfrun, args...))
		cmd.Env = append(cmd.Env, "CONTAINERD_ADDRESS=")
		return r.run(cmd)
	}
}

// rounds is $TFRUN_BENCH_ROUNDS, or five.
func rounds() int {
	n, _ := strconv.Atoi(os.Getenv("TFRUN_BENCH_ROUNDS"))
	return cmp.Or(n, 5)
}

// contender is one way to do the work. Its peers are the contenders that its median is set against.
type contender struct {
	name  string
	work  func()
	peers []string
}

// samples are the measurements of one thing.
type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[len(s)/2] + sorted[(len(s)-1)/2]) / 2
}

func (s samples) String() string {
	return fmt.Sprintf("%.3f\t%.3f to %.3f", s.median(), slices.Min(s), slices.Max(s))
}

// race runs the contenders in turn, round after round, so that all meet the same conditions.
func race(title string, rounds int, contenders ...contender) {
	times := map[string]samples{}
	for range rounds {
		for _, c := range contenders {
			began := time.Now()
			c.work()
			times[c.name] = append(times[c.name], time.Since(began).Seconds())
		}
	}
	rows := []string{fmt.Sprintf("%s, %d rounds\tmedian (s)\tspread\tratios", title, rounds)}
	for _, c := range contenders {
		var ratios []string
		for _, peer := range c.peers {
			ratios = append(ratios, fmt.Sprintf("%.2f of %s", times[c.name].median()/times[peer].median(), peer))
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s", c.name, times[c.name], strings.Join(ratios, "; ")))
	}
	table(rows...)
}

func table(rows ...string) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(w, "\n%s\n", strings.Join(rows, "\n"))
	_ = w.Flush()
}
