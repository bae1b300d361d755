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

// The labels that this engine adds to those of engine.ID.
const (
	labelName       = "tfrun.name"    // where containerd's id had to differ
	labelDir        = "tfrun.dir"     // the container's directory on disk
	labelAddress    = "tfrun.address" // its pod's, on a private network
	labelStopSignal = "io.containerd.image.config.stop-signal"
	labelGCRoot     = "containerd.io/gc.root"
)

const messageFile = "message"

// container is containerd's record of one.
//
// A holder has a record and no task. Mounts keep its namespaces alive, which
// costs no process and needs no image.
type container struct {
	containers.Container
	id   engine.ID
	name string
	slot slot
	// dir is empty for a container that something else made and labelled.
	dir string
}

func fromRecord(record containers.Container) container {
	c := container{Container: record, id: engine.ParseLabels(record.Labels), name: record.ID}
	if name := record.Labels[labelName]; key(name) == record.ID {
		c.name, c.dir = name, record.Labels[labelDir]
	}
	c.slot = slotOf(c.id.Run, containerSlots, c.name)
	return c
}

func (c container) isHolder() bool { return c.dir != "" && c.id.Container == engine.Holder }

func (c container) spec() (*specs.Spec, error) {
	spec := new(specs.Spec)
	return spec, typeurl.UnmarshalTo(c.Spec, spec)
}

func (h *handle) container(ctx context.Context, name string) (container, error) {
	record, err := h.client.ContainerService().Get(ctx, key(name))
	if notFound(err) {
		err = fmt.Errorf("container %s: %w", name, engine.ErrNotFound)
	}
	return fromRecord(record), err
}

func ofRun(run string) string { return fmt.Sprintf("labels.%q==%q", engine.LabelRun, run) }

func (h *handle) containers(ctx context.Context, run string) ([]container, error) {
	records, err := h.client.ContainerService().List(ctx, ofRun(run))
	all := make([]container, len(records))
	for i, record := range records {
		all[i] = fromRecord(record)
	}
	return all, err
}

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

func (h *handle) snapshots() snapshots.Snapshotter {
	return h.client.SnapshotService(defaults.DefaultSnapshotter)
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
