package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// buildImage makes an image from busybox and more lines of a Dockerfile, whose context is the directory image/.
func (f *fixture) buildImage(tag, lines string) {
	f.Helper()
	dockerfile := f.write("image/Dockerfile", "FROM "+testhost.Busybox+"\n"+lines+"\n")
	// From the cache, two tests could get one image.
	f.docker("build", "--no-cache", "--tag", tag, filepath.Dir(dockerfile))
}

// startRegistry serves images at an address of the test host's loopback, until stop is called.
// Each setting is one more line of its configuration.
func (f *fixture) startRegistry(address string, settings ...string) (stop func()) {
	if _, err := exec.LookPath("docker-registry"); err != nil {
		testhost.Unavailable(f.T, "a test registry needs docker-registry")
	}
	config := f.write("registry.yml", fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}\n", f.path("registry"), address)+strings.Join(settings, "\n"))
	server := f.launch(f.host.Command("setpriv", "--pdeathsig=KILL", "docker-registry", "serve", config))
	server.prints("listening on")
	return func() {
		f.must(server.cmd.Process.Kill())
		server.wait()
	}
}

func TestPullPolicies(t *testing.T) {
	f := onDocker(t)
	const registry = "127.0.0.1:5000"
	const image = registry + "/trainer:latest"
	stopRegistry := f.startRegistry(registry)
	publish := func(version string) {
		f.buildImage(image, "ENV VERSION="+version)
		f.docker("push", image)
	}
	trainer := func(policy corev1.PullPolicy) *manifest {
		worker := role("Worker", 1, "echo version $VERSION").image(image)
		worker.main().ImagePullPolicy = policy
		return job("pull", worker)
	}
	runs := func(version string, policy corev1.PullPolicy, flags ...string) result {
		f.Helper()
		r := f.up(0, trainer(policy), flags...)
		f.contains(r.stdout, "| version "+version+"\n")
		return r
	}

	publish("old")
	f.docker("rmi", image)
	f.contains(f.up(4, trainer(corev1.PullNever)).stderr, image, "--pull")
	f.contains(f.up(4, trainer(corev1.PullAlways), "--pull", "never").stderr, image)
	f.equal("runs", f.ps("-a"), []string{})
	f.contains(runs("old", corev1.PullIfNotPresent).stderr, image)

	// The registry moves on, and this machine keeps what it pulled.
	f.docker("tag", image, "pulled:old")
	publish("new")
	f.docker("tag", "pulled:old", image)
	runs("old", corev1.PullIfNotPresent)
	runs("new", "") // :latest means Always

	f.buildImage(image, "ENV VERSION=local")
	runs("local", corev1.PullAlways)
	runs("new", corev1.PullNever, "--pull", "always")

	stopRegistry()
	f.matches(runs("new", corev1.PullAlways).stderr, "warning: .*"+image)
}

func TestImageThatCannotBeHad(t *testing.T) {
	f := onDocker(t)
	const image = "127.0.0.1:1/absent:1"
	r := f.up(4, job("absent", role("PS", 1, "mark started"), role("Worker", 1, "true").image(image)))
	f.contains(r.stderr, image, "connection refused")
	f.equal("runs", f.ps("-a"), []string{})
	f.equal("a replica ran", f.marked("started"), false)
}

func TestRunKeepsItsImage(t *testing.T) {
	f := onDocker(t)
	const image = "rebuilt:local"
	f.buildImage(image, "ENV VERSION=old")
	id := f.detach(job("pinned", role("Worker", 1, "echo $VERSION; if first tried; then await rebuilt; exit 1; fi").image(image).restart("OnFailure")))
	f.buildImage(image, "ENV VERSION=new")
	f.mark("rebuilt")
	f.ok("wait", id)
	f.equal("the log", f.ok("logs", id, "worker-0"), "old\nold\n")
}
