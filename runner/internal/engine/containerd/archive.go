//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/tarball"
)

// Archive reads from a view of the container's files, so that its links lead where they do for it.
func (h *handle) Archive(ctx context.Context, name, file string) (_ io.ReadCloser, err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	c, err := h.container(ctx, name)
	if err != nil {
		return nil, err
	}
	spec, err := c.spec()
	if err != nil {
		return nil, err
	}
	file = path.Join("/", file)
	reader, writer := io.Pipe()
	found := make(chan error, 2)
	go func() {
		err := h.inRootFS(ctx, c, spec.Mounts, func() error {
			if _, err := os.Lstat(file); errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
				return fmt.Errorf("%s in %s: %w", file, name, engine.ErrNotFound)
			}
			found <- nil
			return tarball.Write(writer, file, path.Base(file))
		})
		found <- err
		writer.CloseWithError(err)
	}()
	if err := <-found; err != nil {
		return nil, err
	}
	return reader, nil
}
