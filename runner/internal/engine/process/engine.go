// Package process is the engine that runs each container's command on the
// host, with no image and no isolation.
//
// All its state is files, so any process can open it and carry on:
//
//	containers/NAME/     one container; see container.go
//	run-ID/volumes/NAME/ one volume
//	run-ID/tmp/          directories on their way in or out, by one rename
//
// A started container has a shim: a copy of this program that is the parent of
// the command, keeps its log and exit status, and outlives whoever started it.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Options says where an engine keeps its files, and what its programs inherit.
type Options struct {
	// Dir is the run's private directory. It is absolute, and may not exist yet.
	Dir string
	// WorkDir is the working directory of a container that names none.
	WorkDir string
	// Environ is the environment under each Container.Env.
	Environ []string
	// ClaimsDir is shared by all users of the machine. The default is
	// $TFRUN_CLAIMS_DIR, or else /tmp/tfrun-claims.
	ClaimsDir string
}

// Engine runs containers as plain processes.
type Engine struct {
	opts Options
	// watches has a chan struct{} for each Watch, which is told of starts and removals.
	watches sync.Map
}

var _ engine.Engine = (*Engine)(nil)

// Open returns a handle on the containers in opts.Dir. It touches nothing.
func Open(opts Options) *Engine {
	opts.ClaimsDir = claimsDir(opts.ClaimsDir)
	return &Engine{opts: opts}
}

// Close does nothing: containers outlive their handle.
func (*Engine) Close() error { return nil }

// Info describes this machine.
func (*Engine) Info(context.Context) (engine.Info, error) {
	memory, err := memoryBytes()
	if err != nil {
		return engine.Info{}, fmt.Errorf("find this machine's memory: %w", err)
	}
	return engine.Info{
		Version:     runtime.GOOS + "/" + runtime.GOARCH,
		Arch:        runtime.GOARCH,
		CPUs:        runtime.NumCPU(),
		MemoryBytes: memory,
		Warnings: []string{
			"the process engine isolates nothing: CPU and memory limits, read-only mounts and " +
				"security contexts are not enforced, and memory volumes are on disk",
		},
	}, nil
}

// Image accepts any reference, since no image is used.
func (*Engine) Image(_ context.Context, ref string) (engine.Image, error) {
	return engine.Image{ID: ref}, nil
}

var errNoImages = fmt.Errorf("the process engine has no images: %w", errors.ErrUnsupported)

// Pull is unsupported.
func (*Engine) Pull(context.Context, string, [][]byte, func(engine.PullProgress)) error {
	return errNoImages
}

// Export is unsupported.
func (*Engine) Export(context.Context, string) (io.ReadCloser, error) { return nil, errNoImages }

// Import is unsupported.
func (*Engine) Import(context.Context, io.Reader) error { return errNoImages }

// Tag is unsupported.
func (*Engine) Tag(context.Context, string, string) error { return errNoImages }

// CreateNetwork is unsupported.
func (*Engine) CreateNetwork(context.Context, string, int) (netip.Prefix, error) {
	return netip.Prefix{}, fmt.Errorf("the process engine has only the host's network: %w", errors.ErrUnsupported)
}

// RemoveNetwork has nothing to remove.
func (*Engine) RemoveNetwork(context.Context, string) error { return nil }

// RemoveVolume deletes a volume's directory.
func (e *Engine) RemoveVolume(_ context.Context, run, name string) error {
	return removeTree(volumeDir(e.opts.Dir, run, name))
}

// RemoveRun kills and deletes a run's containers, then its volumes and its claim.
func (e *Engine) RemoveRun(ctx context.Context, run string) error {
	containers, err := e.containers(run)
	if err != nil {
		return err
	}
	var removals multierror.Group
	for _, c := range containers {
		removals.Go(func() error { return e.Remove(ctx, c.name) })
	}
	if err := removals.Wait().ErrorOrNil(); err != nil {
		return err
	}
	if err := errors.Join(removeTree(runDir(e.opts.Dir, run)), e.DropClaim(ctx, run)); err != nil {
		return err
	}
	// These fail, rightly, on a directory that holds anything else.
	_ = os.Remove(containersDir(e.opts.Dir))
	_ = os.Remove(e.opts.Dir)
	return nil
}

// List reports a run's containers. It also ends what a killed shim left behind.
func (e *Engine) List(_ context.Context, run string) (engine.Snapshot, error) {
	containers, err := e.containers(run)
	if err != nil {
		return engine.Snapshot{}, err
	}
	var snapshot engine.Snapshot
	for _, c := range containers {
		status, err := c.status()
		if errors.Is(err, engine.ErrNotFound) {
			continue
		}
		if err != nil {
			return engine.Snapshot{}, err
		}
		snapshot.Containers = append(snapshot.Containers, status)
	}
	return snapshot, nil
}

func (e *Engine) container(name string) (*container, error) {
	return openContainer(containerDir(e.opts.Dir, name))
}

func (e *Engine) running(name string) (*container, error) {
	c, err := e.container(name)
	if err != nil {
		return nil, err
	}
	s, err := c.state()
	if err == nil && s.State != engine.Running {
		err = fmt.Errorf("container %s is not running", name)
	}
	return c, err
}

func (e *Engine) containers(run string) ([]*container, error) {
	entries, err := os.ReadDir(containersDir(e.opts.Dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var found []*container
	for _, entry := range entries {
		c, err := openContainer(filepath.Join(containersDir(e.opts.Dir), entry.Name()))
		if errors.Is(err, engine.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		// One whose record is damaged names no run, and must not be left for ever.
		if c.ID.Run == run || c.ID.Run == "" {
			found = append(found, c)
		}
	}
	return found, nil
}

func containersDir(dir string) string { return filepath.Join(dir, "containers") }

func containerDir(dir, name string) string {
	return filepath.Join(containersDir(dir), fileName(name))
}

func runDir(dir, run string) string { return filepath.Join(dir, "run-"+fileName(run)) }

func volumeDir(dir, run, name string) string {
	return filepath.Join(runDir(dir, run), "volumes", fileName(name))
}

// fileName makes any name one element of a path.
func fileName(name string) string {
	if name == "" || name == "." || name == ".." {
		return "%" + name
	}
	return url.PathEscape(name)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
