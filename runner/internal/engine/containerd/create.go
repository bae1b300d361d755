//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/errdefs"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Create makes the record last, so that a container which is listed is whole.
func (h *handle) Create(ctx context.Context, want engine.Container) (err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	if h.dir == "" {
		return errors.New("this handle has no directory for containers")
	}
	name := want.ID.Name()
	labels := want.ID.Labels()
	labels[labelName], labels[labelDir] = name, filepath.Join(h.diskDir(want.ID.Run), containerSlots, key(name))
	if want.Pod.Subnet.IsValid() {
		labels[labelAddress] = want.Pod.Address.String()
	}
	c := fromRecord(containers.Container{ID: key(name), Labels: labels, Runtime: containers.RuntimeInfo{Name: defaults.DefaultRuntime}})

	lock, err := c.slot.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := h.container(ctx, name); !errors.Is(err, engine.ErrNotFound) {
		return err
	}
	if err := errors.Join(c.slot.renew(), c.writeFiles(want), h.makeSources(want), h.keepClaim(ctx, want)); err != nil {
		return err
	}
	spec := new(specs.Spec)
	if !c.isHolder() {
		if spec, err = h.addImage(ctx, &c, want); err != nil {
			return err
		}
	}
	if c.Spec, err = typeurl.MarshalAny(spec); err != nil {
		return err
	}
	_, err = h.client.ContainerService().Create(ctx, c.Container)
	return err
}

// addImage gives the container its root file system, and says how to run it.
func (h *handle) addImage(ctx context.Context, c *container, want engine.Container) (*specs.Spec, error) {
	image, err := h.imageFor(ctx, want.ID.Run, want.Image)
	if err != nil {
		return nil, err
	}
	c.Snapshotter, c.SnapshotKey = defaults.DefaultSnapshotter, c.ID
	if signal := image.config.StopSignal; signal != "" {
		c.Labels[labelStopSignal] = signal
	}
	// Until the record names it, only this label keeps the snapshot from being collected.
	labels := snapshots.WithLabels(map[string]string{labelGCRoot: "tfrun", engine.LabelRun: want.ID.Run})
	_, err = h.snapshots().Prepare(ctx, c.ID, image.snapshot, labels)
	if errdefs.IsAlreadyExists(err) {
		if err = h.snapshots().Remove(ctx, c.ID); err == nil {
			_, err = h.snapshots().Prepare(ctx, c.ID, image.snapshot, labels)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("making the root file system: %w", err)
	}
	accounts, err := image.readAccounts(func(read func() error) error { return h.inRootFS(ctx, *c, nil, read) })
	if err != nil {
		return nil, err
	}
	return h.translate(ctx, *c, want, image.config, accounts)
}

// writeFiles makes the container's directory, with the files that are mounted from it.
func (c container) writeFiles(want engine.Container) error {
	if err := errors.Join(os.RemoveAll(c.dir), os.MkdirAll(c.dir, 0o700)); err != nil {
		return err
	}
	err := writeFile(filepath.Join(c.dir, messageFile), nil, 0o666)
	for name, content := range nameFiles(want.Pod) {
		err = errors.Join(err, writeFile(filepath.Join(c.dir, name), []byte(content), 0o644))
	}
	return err
}

// writeFile gives the file that mode, whatever the umask.
func writeFile(path string, data []byte, mode os.FileMode) error {
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}
