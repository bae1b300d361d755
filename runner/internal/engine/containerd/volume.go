//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

const (
	memoryPin = "memory"
	// filledFile says that a volume has all its first files.
	filledFile = "filled"
)

func (h *handle) diskVolume(run, name string) string {
	return filepath.Join(h.diskDir(run), volumeSlots, key(name))
}

// source is where the whole of a mount's volume or host path is on this machine.
func (h *handle) source(run string, m engine.Mount) string {
	switch {
	case m.Volume == nil:
		return m.HostPath
	case m.Volume.Memory:
		return slotOf(run, volumeSlots, m.Volume.Name).pin(memoryPin)
	}
	return h.diskVolume(run, m.Volume.Name)
}

func (h *handle) makeSources(want engine.Container) error {
	for _, m := range want.Mounts {
		var err error
		if source := h.source(want.ID.Run, m); m.Volume != nil {
			err = makeVolume(slotOf(want.ID.Run, volumeSlots, m.Volume.Name), source, m.Volume)
		} else if _, err = os.Stat(source); errors.Is(err, fs.ErrNotExist) && m.MakeDir {
			err = os.MkdirAll(source, 0o755)
		} else if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("the host path %s does not exist", source)
		}
		if err != nil {
			return fmt.Errorf("the mount at %s: %w", m.Path, err)
		}
	}
	return nil
}

func makeVolume(s slot, dir string, v *engine.Volume) error {
	lock, err := s.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if s.has(filledFile) {
		return nil
	}
	if err := s.renew(); err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	if v.Memory {
		size := "" // to tmpfs, a size of 0 means more than the machine has
		if v.Size > 0 {
			size = fmt.Sprintf("size=%d", v.Size)
		}
		if err := mountTmpfs(dir, size, 0); err != nil {
			return err
		}
	}
	if err := fill(dir, v); err != nil {
		return err
	}
	return s.put(filledFile, true)
}

func fill(dir string, v *engine.Volume) error {
	own := func(path string, mode fs.FileMode) error {
		return errors.Join(os.Chown(path, 0, v.Group), os.Chmod(path, mode))
	}
	for _, file := range v.Files {
		if !filepath.IsLocal(file.Path) {
			return fmt.Errorf("the file %q is outside the volume", file.Path)
		}
		path := filepath.Join(dir, file.Path)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, file.Data, 0o600), own(path, file.Mode))
		for parent := filepath.Dir(path); err == nil && len(parent) > len(dir); parent = filepath.Dir(parent) {
			err = own(parent, 0o755|v.Mode&fs.ModeSetgid)
		}
		if err != nil {
			return err
		}
	}
	return own(dir, v.Mode)
}

// RemoveVolume deletes a volume of either kind.
func (h *handle) RemoveVolume(_ context.Context, run, name string) error {
	if err := slotOf(run, volumeSlots, name).discard(); err != nil || h.dir == "" {
		return err
	}
	return os.RemoveAll(h.diskVolume(run, name))
}

func removeMemoryVolumes(run string) error {
	return each(slotsOf(run, volumeSlots), func(volume slot) error {
		if _, err := os.Stat(volume.pin(memoryPin)); err != nil {
			return ignoreAbsent(err) // it is on disk
		}
		return volume.discard()
	})
}

// subPathPin is the source of the container's nth mount, if that has a subPath.
func (c container) subPathPin(n int) string { return c.slot.pin("subpath-" + strconv.Itoa(n)) }

// pinSubPaths is left until the start, because an earlier container of the pod
// may make the part, or put a link there.
func (h *handle) pinSubPaths(c container, want engine.Container) error {
	for i, m := range want.Mounts {
		if m.SubPath == "" {
			continue
		}
		if err := pinSubPath(h.source(want.ID.Run, m), m.SubPath, c.subPathPin(i)); err != nil {
			return fmt.Errorf("subPath %q of the mount at %s: %w", m.SubPath, m.Path, err)
		}
	}
	return nil
}

// pinSubPath mounts the very file that it checked, so no link can be swapped in between.
func pinSubPath(volume, subPath, pin string) error {
	root, err := os.OpenRoot(volume)
	if err != nil {
		return err
	}
	defer root.Close()
	if _, err = root.Stat(subPath); errors.Is(err, fs.ErrNotExist) {
		err = makeLikeTop(root, subPath)
	}
	if err != nil {
		return err
	}
	part, err := root.OpenFile(subPath, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer part.Close()
	if err := unpin(pin); err != nil {
		return err
	}
	return bind(fmt.Sprintf("/proc/self/fd/%d", part.Fd()), pin)
}

// makeLikeTop makes a directory with the mode of the volume's own, as the kubelet does.
func makeLikeTop(root *os.Root, dir string) error {
	top, err := root.Stat(".")
	if err != nil {
		return err
	}
	if err := root.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return root.Chmod(dir, top.Mode())
}
