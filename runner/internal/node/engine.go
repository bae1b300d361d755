// Package node finds out where a job can run: the engine, and its machine's
// CPUs, memory and GPUs.
package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/containerd"
	"github.com/tfrun/tfrun/runner/internal/engine/docker"
	"github.com/tfrun/tfrun/runner/internal/engine/process"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
)

// The kinds of engine.
const (
	Docker     = "docker"
	Containerd = "containerd"
	Process    = "process"
)

// Engine says how to reach an engine. It is stored with each run, so that any
// later process reaches the same one, whatever its own environment.
type Engine struct {
	Kind       string               `json:"kind"`
	Docker     *docker.Endpoint     `json:"docker,omitempty"`
	Containerd *containerd.Endpoint `json:"containerd,omitempty"`
	// WorkDir is where the process engine runs a container that names no directory.
	WorkDir string `json:"workDir,omitempty"`
}

// FindEngine reads this process's environment for an engine of that kind. The
// default is Docker, or containerd where only that has a socket. The process
// engine isolates nothing, so it is never the default.
func FindEngine(kind, containerdNamespace string) (Engine, error) {
	onContainerd := Engine{Kind: Containerd, Containerd: new(containerd.FindEndpoint(containerdNamespace))}
	switch kind {
	case "", Docker:
		endpoint, err := docker.FindEndpoint()
		socket, local := strings.CutPrefix(endpoint.Host, "unix://")
		if kind == "" && local && absent(socket) && !absent(onContainerd.Containerd.Address) {
			return onContainerd, nil
		}
		return Engine{Kind: Docker, Docker: &endpoint}, err
	case Containerd:
		return onContainerd, nil
	case Process:
		dir, err := os.Getwd()
		return Engine{Kind: Process, WorkDir: dir}, err
	}
	return Engine{}, exitcode.Errorf(exitcode.BadInput, "--engine: this tfrun has no engine %q; use %s, %s or %s", kind, Docker, Containerd, Process)
}

// absent is false for a socket that this user may not see, which is worth an error of its own.
func absent(socket string) bool {
	_, err := os.Stat(socket)
	return errors.Is(err, fs.ErrNotExist)
}

// Open connects for one run. The engine may use dir, and the process engine
// gives environ to its programs.
func (e Engine) Open(dir string, environ []string) (engine.Engine, error) {
	switch e.Kind {
	case Docker:
		return docker.Open(*e.Docker, dir)
	case Containerd:
		return containerd.Open(*e.Containerd, dir)
	case Process:
		return process.Open(process.Options{Dir: dir, WorkDir: e.WorkDir, Environ: environ}), nil
	}
	return nil, fmt.Errorf("the run uses the engine %q, which this tfrun lacks; upgrade it", e.Kind)
}
