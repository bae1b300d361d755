package docker

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// volumesDir is where holders and helpers mount volumes, by name.
const volumesDir = "/volumes"

func volumeName(run, name string) string { return "tfrun-" + run + "-" + name }

func fillerName(volume string) string { return volume + ".filler" }

// volumeMount also says how to make the volume, which Docker does if it is missing.
func volumeMount(run string, v *engine.Volume, target string) mount.Mount {
	options := &mount.VolumeOptions{
		NoCopy:       true,
		Labels:       map[string]string{engine.LabelRun: run},
		DriverConfig: &mount.Driver{Name: "local"},
	}
	if v.Memory {
		// The mode stays 0 until it is filled. Size 0 is no limit.
		options.DriverConfig.Options = map[string]string{"type": "tmpfs", "device": "tmpfs", "o": fmt.Sprintf("mode=0,size=%d", v.Size)}
	}
	return mount.Mount{Type: mount.TypeVolume, Source: volumeName(run, v.Name), Target: target, VolumeOptions: options}
}

// createVolume makes a volume and fills it if it is on disk. It returns the
// volume's directory on the daemon's machine.
func (e *Engine) createVolume(ctx context.Context, run string, v *engine.Volume) (string, error) {
	m := volumeMount(run, v, path.Join(volumesDir, v.Name))
	defer e.lock("volume " + m.Source)()
	if v.Memory {
		made, err := e.api.VolumeCreate(ctx, volume.CreateOptions{
			Name: m.Source, Labels: m.VolumeOptions.Labels, Driver: "local", DriverOpts: m.VolumeOptions.DriverConfig.Options,
		})
		return made.Mountpoint, err
	}

	// The filler is created together with the volume and removed once that is
	// full, so a volume with no filler is complete, whatever crashed when.
	filler := fillerName(m.Source)
	found, err := e.api.VolumeInspect(ctx, m.Source)
	if err == nil {
		if _, err = e.api.ContainerInspect(ctx, filler); err != nil {
			return found.Mountpoint, ignoreNotFound(err)
		}
	} else if !cerrdefs.IsNotFound(err) {
		return "", err
	}
	err = e.withHelper(ctx, run, filler, container.HostConfig{Mounts: []mount.Mount{m}}, func() error {
		if found, err = e.api.VolumeInspect(ctx, m.Source); err != nil {
			return err
		}
		return e.fill(ctx, filler, v)
	})
	return found.Mountpoint, err
}

// fillMemory fills a memory volume, unless that is done. Its content lasts only
// while a running container mounts it, so this waits for the holder's start.
func (e *Engine) fillMemory(ctx context.Context, c engine.Container, v *engine.Volume) error {
	defer e.lock("volume " + volumeName(c.ID.Run, v.Name))()
	top, err := e.api.ContainerStatPath(ctx, c.Pod.Holder, path.Join(volumesDir, v.Name))
	if err != nil {
		return fmt.Errorf("finding the volume %s in the pod's holder: %w", v.Name, err)
	}
	if top.Mode.Perm() != 0 {
		return nil
	}
	return e.fill(ctx, c.Pod.Holder, v)
}

// fill sends a volume's files through a container that mounts it, and sets its mode last.
func (e *Engine) fill(ctx context.Context, through string, v *engine.Volume) error {
	var entries []entry
	made := map[string]bool{".": true}
	var addDir func(dir string)
	addDir = func(dir string) {
		if !made[dir] {
			made[dir] = true
			addDir(path.Dir(dir))
			entries = append(entries, directory(path.Join(v.Name, dir), 0o755|v.Mode&fs.ModeSetgid, v.Group))
		}
	}
	for _, file := range v.Files {
		if !filepath.IsLocal(file.Path) {
			return fmt.Errorf("the file %q is outside its volume, %s", file.Path, v.Name)
		}
		addDir(path.Dir(file.Path))
		entries = append(entries, entry{tar.Header{Name: path.Join(v.Name, file.Path), Mode: unixMode(file.Mode), Gid: v.Group}, file.Data})
	}
	entries = append(entries, directory(v.Name, cmp.Or(v.Mode, 0o755), v.Group))
	return advise("filling the volume "+v.Name, e.put(ctx, through, volumesDir, entries))
}
