package docker

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/docker/docker/api/types/mount"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

func bindMount(source, target string, readOnly bool) mount.Mount {
	return mount.Mount{Type: mount.TypeBind, Source: source, Target: target, ReadOnly: readOnly}
}

// addMounts makes a container's volumes, and adds its mounts to the request.
func (e *Engine) addMounts(ctx context.Context, r *request, c engine.Container) error {
	if c.Claim != "" {
		r.host.Mounts = append(r.host.Mounts, claimMount(c.ID.Run, c.Claim))
	}
	held := map[string]bool{}
	for _, m := range c.Mounts {
		root, err := e.mountRoot(ctx, c.ID.Run, m)
		if err != nil {
			return err
		}
		switch {
		case isHolder(c):
			if m.Volume != nil && !held[m.Volume.Name] {
				held[m.Volume.Name] = true
				r.host.Mounts = append(r.host.Mounts, volumeMount(c.ID.Run, m.Volume, path.Join(volumesDir, m.Volume.Name)))
			}
		case m.SubPath != "":
			if err := e.addSubPath(ctx, r, c.ID.Run, m, root); err != nil {
				return err
			}
		case m.Volume != nil:
			whole := volumeMount(c.ID.Run, m.Volume, m.Path)
			whole.ReadOnly = m.ReadOnly
			r.host.Mounts = append(r.host.Mounts, whole)
		default:
			r.host.Mounts = append(r.host.Mounts, bindMount(root, m.Path, m.ReadOnly))
		}
	}
	return nil
}

// mountRoot is the path of a mount's volume or host path on the daemon's machine.
func (e *Engine) mountRoot(ctx context.Context, run string, m engine.Mount) (string, error) {
	if m.Volume == nil {
		return path.Clean(m.HostPath), nil
	}
	return e.createVolume(ctx, run, m.Volume)
}

// addSubPath mounts part of a volume by its path on the daemon's machine, which
// works with every version of the API.
func (e *Engine) addSubPath(ctx context.Context, r *request, run string, m engine.Mount, root string) error {
	if !filepath.IsLocal(m.SubPath) {
		return fmt.Errorf("the subPath %q is outside its volume", m.SubPath)
	}
	source := path.Join(root, m.SubPath)
	if strings.Contains(source+m.Path, ":") {
		// Only Mounts can spell a colon, and they need their source at once.
		r.host.Mounts = append(r.host.Mounts, bindMount(source, m.Path, m.ReadOnly))
		return e.ensureSubPath(ctx, run, m, root, m.SubPath)
	}
	// Binds look for their source at the start, when an init container may have made it.
	mode := ":rw"
	if m.ReadOnly {
		mode = ":ro"
	}
	r.host.Binds = append(r.host.Binds, source+":"+m.Path+mode)
	if m.Volume == nil {
		return e.ensureSubPath(ctx, run, m, root, ".") // only checks that the host path exists
	}
	return nil
}

// readyMounts does what must wait until just before a container starts.
func (e *Engine) readyMounts(ctx context.Context, c engine.Container) error {
	if isHolder(c) {
		return nil
	}
	for _, m := range c.Mounts {
		if m.Volume != nil && m.Volume.Memory {
			if err := e.fillMemory(ctx, c, m.Volume); err != nil {
				return err
			}
		}
		for _, sub := range neededPaths(m, c.Mounts) {
			root, err := e.mountRoot(ctx, c.ID.Run, m)
			if err != nil {
				return err
			}
			if err := e.ensureSubPath(ctx, c.ID.Run, m, root, sub); err != nil {
				return err
			}
		}
	}
	return nil
}

// neededPaths lists what must exist in a mount's volume: its subPath and, if
// the runtime can't write there, the mount point of each mount inside it.
func neededPaths(m engine.Mount, all []engine.Mount) []string {
	var paths []string
	if m.SubPath != "" {
		paths = append(paths, m.SubPath)
	}
	if m.Volume != nil && m.ReadOnly {
		for _, inner := range all {
			if rest, ok := below(path.Clean(m.Path), path.Clean(inner.Path)); ok && rest != "" {
				paths = append(paths, path.Join(m.SubPath, rest))
			}
		}
	}
	return paths
}
