//go:build linux

package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/containerd/v2/core/mount"
	continuity "github.com/containerd/continuity/fs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/tarball"
)

// running gives a container that runs, and an error for any other.
func (h *handle) running(ctx context.Context, name string) (container, error) {
	c, err := h.container(ctx, name)
	if err != nil {
		return c, err
	}
	status, err := h.status(ctx, c, nil)
	if err == nil && status.State != engine.Running {
		err = fmt.Errorf("%s is not running", name)
	}
	return c, err
}

// Dial connects to a pod from this machine, which is on every run's bridge.
func (h *handle) Dial(ctx context.Context, name string, port int) (_ net.Conn, err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	c, err := h.running(ctx, name)
	if err != nil {
		return nil, err
	}
	address := c.Labels[labelAddress]
	if address != "" {
		// Without the bridge, the same address would lead to some other machine.
		if _, here := bridgeSubnet(bridgeName(c.id.Run)); !here {
			return nil, engine.ErrNoRoute
		}
	}
	return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(cmp.Or(address, loopback.String()), strconv.Itoa(port)))
}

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

// inRootFS runs fn on a thread whose root is the container's, with the binds
// among those mounts. No other thread sees them, so a crash leaves none behind.
func (h *handle) inRootFS(ctx context.Context, c container, mounts []specs.Mount, fn func() error) error {
	rootfs, err := h.client.SnapshotService(c.Snapshotter).Mounts(ctx, c.SnapshotKey)
	if err != nil {
		return err
	}
	root := c.slot.path("root")
	if err := os.MkdirAll(root, 0o700); err != nil {
		return err
	}
	return unshared(unix.CLONE_NEWNS, func() error {
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
			return os.NewSyscallError("mount", err)
		}
		for _, m := range rootfs {
			if err := mountToRead(m, root); err != nil {
				return fmt.Errorf("mounting the container's files, for which tfrun must see the same file system as containerd: %w", err)
			}
		}
		for _, m := range mounts {
			if err := ignoreAbsent(mountInside(root, m)); err != nil {
				return fmt.Errorf("the mount at %s: %w", m.Destination, err)
			}
		}
		if err := errors.Join(unix.Chroot(root), unix.Chdir("/")); err != nil {
			return err
		}
		return fn()
	})
}

// mountToRead mounts a snapshot. An overlay's upper directory may be in use,
// so it becomes the first of the lower ones.
func mountToRead(m mount.Mount, target string) error {
	if m.Type != "overlay" {
		return m.Mount(target)
	}
	var layers, options []string
	for _, option := range m.Options {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "upperdir":
			layers = slices.Insert(layers, 0, value)
		case "lowerdir":
			layers = append(layers, strings.Split(value, ":")...)
		case "index", "userxattr":
			options = append(options, option)
		}
	}
	// The options must fit a page, which the full paths of many layers don't.
	common := filepath.Dir(filepath.Dir(layers[0]))
	if err := unix.Chdir(common); err != nil {
		return fmt.Errorf("%s: %w", common, err)
	}
	for i, layer := range layers {
		layers[i] = strings.TrimPrefix(layer, common+"/")
	}
	options = append(options, "lowerdir="+strings.Join(layers, ":"))
	return unix.Mount("overlay", target, "overlay", unix.MS_RDONLY|unix.MS_NODEV, strings.Join(options, ","))
}

// mountInside fails with fs.ErrNotExist for a mount whose source is gone, or that was never made.
func mountInside(root string, m specs.Mount) error {
	if m.Type != "bind" && m.Type != "tmpfs" {
		return nil
	}
	target, err := continuity.RootPath(root, m.Destination)
	if err != nil {
		return err
	}
	if m.Type == "tmpfs" {
		return unix.Mount("tmpfs", target, "tmpfs", 0, "")
	}
	if path.Dir(m.Destination) == "/dev" {
		return bind(m.Source, target) // that is a new tmpfs, without the mount points that runc made
	}
	return unix.Mount(m.Source, target, "", unix.MS_BIND|unix.MS_REC, "")
}
