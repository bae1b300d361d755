package process

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Create writes down what to run, and makes the container's volumes.
func (e *Engine) Create(_ context.Context, c engine.Container) error {
	dir := containerDir(e.opts.Dir, c.ID.Name())
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if len(c.Command) == 0 {
		return errors.New("the container has no command, and the process engine has no image to take " +
			"an entrypoint from: set command in the manifest, or use a container engine")
	}
	r := rewriter{mounts: mountsOf(c, e.opts.Dir)}
	args, env, workDir := r.container(c)
	if r.err != nil {
		return r.err
	}
	workDir = absolute(e.opts.WorkDir, workDir)
	if _, mounted := r.mounts.at(filepath.Clean(c.WorkingDir)); !mounted {
		if info, err := os.Stat(workDir); err != nil || !info.IsDir() {
			return fmt.Errorf("workingDir %q is not a directory on this machine, and the process engine has "+
				"no image to find it in: mount one there (-v DIR:PATH), or remove workingDir", workDir)
		}
	}
	for _, m := range c.Mounts {
		if err := e.makeSource(c.ID.Run, m); err != nil {
			return fmt.Errorf("mount %s: %w", m.Path, err)
		}
	}

	cfg := config{ID: c.ID, Marker: markerName + "=" + rand.Text(), WorkDir: workDir, Mounts: r.mounts, Claim: e.claim(c.ID.Run, c.Claim)}
	prog := program{Args: args, Env: environment(e.opts.Environ, env, c, cfg), Stdin: c.Stdin, TTY: c.TTY}
	return e.makeOnce(c.ID.Run, dir, func(dir string) error {
		return errors.Join(
			writeRecord(filepath.Join(dir, configFile), cfg),
			writeRecord(filepath.Join(dir, programFile), prog),
			os.WriteFile(filepath.Join(dir, lockFile), nil, 0o600),
			os.WriteFile(filepath.Join(dir, messageFile), nil, 0o600),
			os.NewSyscallError("mkfifo", unix.Mkfifo(filepath.Join(dir, controlFile), 0o600)),
		)
	})
}

func (e *Engine) makeSource(run string, m engine.Mount) error {
	if v := m.Volume; v != nil {
		return e.makeOnce(run, volumeDir(e.opts.Dir, run, v.Name), func(dir string) error { return fillVolume(dir, v) })
	}
	_, err := os.Stat(m.HostPath)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if m.MakeDir {
		return os.MkdirAll(m.HostPath, 0o755)
	}
	return fmt.Errorf("host path %s does not exist", m.HostPath)
}

// fillVolume writes a volume's files. The program runs as their owner, so the
// owner always has access, in place of Volume.Group.
func fillVolume(dir string, v *engine.Volume) error {
	for _, file := range v.Files {
		if !filepath.IsLocal(file.Path) {
			return fmt.Errorf("file %q is outside volume %s", file.Path, v.Name)
		}
		path := filepath.Join(dir, file.Path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, file.Data, 0o600); err != nil {
			return err
		}
		if err := os.Chmod(path, file.Mode|0o400); err != nil {
			return err
		}
	}
	return os.Chmod(dir, v.Mode|0o700)
}

func absolute(base, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(base, path)
}
