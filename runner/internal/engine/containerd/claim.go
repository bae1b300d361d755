//go:build linux

package containerd

import (
	"context"
	"slices"
	"time"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/errdefs"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// A claim is the record of a container that never runs. All are in one
// namespace, since the runs of every namespace share the machine.
const (
	claimNamespace = "tfrun-claims"
	labelClaim     = "tfrun.claim"     // the run
	labelNamespace = "tfrun.namespace" // where its containers are
	// contentKey is an annotation, since a label's size is limited.
	contentKey = "tfrun.content"
)

func amongClaims(ctx context.Context) context.Context {
	return namespaces.WithNamespace(ctx, claimNamespace)
}

// PutClaim makes or updates the run's claim.
func (h *handle) PutClaim(ctx context.Context, run, content string) (err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	spec, err := typeurl.MarshalAny(&specs.Spec{Annotations: map[string]string{contentKey: content}})
	if err != nil {
		return err
	}
	claim := containers.Container{
		ID: key(run), Spec: spec, Runtime: containers.RuntimeInfo{Name: defaults.DefaultRuntime},
		Labels: map[string]string{labelClaim: run, labelNamespace: h.endpoint.Namespace},
	}
	ctx, store := amongClaims(ctx), h.client.ContainerService()
	present, err := store.Get(ctx, claim.ID)
	if err == nil && contentOf(present) == content {
		return nil
	}
	if _, err = store.Create(ctx, claim); errdefs.IsAlreadyExists(err) {
		_, err = store.Update(ctx, claim, "spec")
	}
	return err
}

func contentOf(claim containers.Container) string {
	spec, _ := container{Container: claim}.spec()
	return spec.Annotations[contentKey]
}

// keepClaim puts back the claim of a container's run, should it be gone.
func (h *handle) keepClaim(ctx context.Context, c engine.Container) error {
	if c.Claim == "" {
		return nil
	}
	return h.PutClaim(ctx, c.ID.Run, c.Claim)
}

// DropClaim removes the run's claim.
func (h *handle) DropClaim(ctx context.Context, run string) (err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	return ignoreNotFound(h.client.ContainerService().Delete(amongClaims(ctx), key(run)))
}

// inNamespaceOf moves to the namespace that a run's claim names, if it has one.
func (h *handle) inNamespaceOf(ctx context.Context, run string) (context.Context, error) {
	claim, err := h.client.ContainerService().Get(amongClaims(ctx), key(run))
	if namespace := claim.Labels[labelNamespace]; namespace != "" {
		ctx = namespaces.WithNamespace(ctx, namespace)
	}
	return ctx, ignoreNotFound(err)
}

// Claims lists those of all namespaces.
func (h *handle) Claims(ctx context.Context) (all []engine.Claim, err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	records, err := h.client.ContainerService().List(amongClaims(ctx))
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		run, namespace := record.Labels[labelClaim], record.Labels[labelNamespace]
		if run == "" || namespace == "" {
			continue
		}
		idle, err := h.idleTime(namespaces.WithNamespace(ctx, namespace), run, record.UpdatedAt)
		if err != nil {
			return nil, err
		}
		all = append(all, engine.Claim{Run: run, Content: contentOf(record), Idle: idle})
	}
	return all, nil
}

// idleTime doesn't count a holder as running: having no process, it never ends by itself.
func (h *handle) idleTime(ctx context.Context, run string, claimed time.Time) (time.Duration, error) {
	statuses, err := h.statuses(ctx, run)
	changes := []time.Time{claimed}
	for _, status := range statuses {
		if status.State == engine.Running && status.ID.Container != engine.Holder {
			return 0, nil
		}
		changes = append(changes, status.StartedAt, status.FinishedAt)
	}
	return max(time.Since(slices.MaxFunc(changes, time.Time.Compare)), time.Nanosecond), err
}

// OwnContainer is always empty: tfrun must share containerd's mounts, so it runs beside the daemon.
func (*handle) OwnContainer(context.Context) (string, error) { return "", nil }

// StillRuns knows no name, since OwnContainer gives none.
func (*handle) StillRuns(context.Context, string) (bool, error) { return false, nil }
