//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/mount"
	continuity "github.com/containerd/continuity/fs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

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
