//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"

	"github.com/containerd/containerd/v2/core/containers"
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

// ifPresent is the body of a method for which an absent container is no error.
func (h *handle) ifPresent(ctx context.Context, name string, do func(context.Context, container) error) (err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	c, err := h.container(ctx, name)
	if err == nil {
		err = do(ctx, c)
	}
	if errors.Is(err, engine.ErrNotFound) {
		return nil
	}
	return err
}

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

func ofRun(run string) string { return fmt.Sprintf("labels.%q==%q", engine.LabelRun, run) }

func (h *handle) containers(ctx context.Context, run string) ([]container, error) {
	records, err := h.client.ContainerService().List(ctx, ofRun(run))
	all := make([]container, len(records))
	for i, record := range records {
		all[i] = fromRecord(record)
	}
	return all, err
}
