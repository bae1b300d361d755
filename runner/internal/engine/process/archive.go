package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/tarball"
)

// Archive reads a path under a mount from the real directory, and any other from the host.
func (e *Engine) Archive(_ context.Context, name, path string) (io.ReadCloser, error) {
	c, err := e.container(name)
	if err != nil {
		return nil, err
	}
	path = filepath.Clean(path)
	r := rewriter{mounts: c.Mounts}
	source := absolute(c.WorkDir, r.path("", path))
	if m, ok := c.Mounts.at(path); ok && m.Path == path {
		// Mounting follows a link, so the program sees what it leads to.
		source, err = filepath.EvalSymlinks(source)
	} else {
		_, err = os.Lstat(source)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil, fmt.Errorf("%s in %s: %w", path, name, engine.ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(tarball.Write(writer, source, filepath.Base(path))) }()
	return reader, nil
}
