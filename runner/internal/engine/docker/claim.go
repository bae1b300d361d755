package docker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// A claim is an empty volume with these labels. It lacks engine.LabelRun, so
// that it outlasts the run's other volumes.
const (
	labelClaim        = "tfrun.claim" // the run
	labelClaimContent = "tfrun.claim.content"
)

func claimName(run string) string { return "tfrun-" + run + ".claim" }

func claimLabels(run, content string) map[string]string {
	return map[string]string{labelClaim: run, labelClaimContent: content}
}

// claimMount keeps a claim from being pruned, and makes it again if it was.
func claimMount(run, content string) mount.Mount {
	return mount.Mount{
		Type: mount.TypeVolume, Source: claimName(run), Target: "/.tfrun-claim", ReadOnly: true,
		VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: claimLabels(run, content), DriverConfig: &mount.Driver{Name: "local"}},
	}
}

// PutClaim makes the run's claim. One with other content is replaced, which
// Docker allows only while no container mounts it.
func (e *Engine) PutClaim(ctx context.Context, run, content string) (err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	name := claimName(run)
	defer e.lock("volume " + name)()
	for range 10 {
		// Creating a volume that exists succeeds, and returns it with its own labels.
		found, err := e.api.VolumeCreate(ctx, volume.CreateOptions{Name: name, Driver: "local", Labels: claimLabels(run, content)})
		if err != nil {
			return advise("making the claim "+name, err)
		}
		if found.Labels[labelClaim] == run && found.Labels[labelClaimContent] == content {
			return nil
		}
		if err := e.DropClaim(ctx, run); err != nil {
			return err
		}
	}
	return fmt.Errorf("another process keeps replacing the claim %s", name)
}

// DropClaim removes the run's claim. It fails at once if a container mounts it.
func (e *Engine) DropClaim(ctx context.Context, run string) (err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	err = ignoreNotFound(e.api.VolumeRemove(ctx, claimName(run), false))
	if cerrdefs.IsConflict(err) {
		return fmt.Errorf("a container still mounts the claim %s: %w", claimName(run), err)
	}
	return advise("removing the claim "+claimName(run), err)
}

// Claims lists all claims, by run. It makes one request if there are none, two
// if all have a running container, and otherwise three.
func (e *Engine) Claims(ctx context.Context) (_ []engine.Claim, err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	found, err := e.api.VolumeList(ctx, volume.ListOptions{Filters: filters.NewArgs(filters.Arg("label", labelClaim))})
	if err != nil {
		return nil, err
	}
	volumes := slices.DeleteFunc(found.Volumes, func(v *volume.Volume) bool { return v.Name != claimName(v.Labels[labelClaim]) })
	if len(volumes) == 0 {
		return nil, nil
	}
	idle, err := e.idleTimes(ctx, volumes)
	if err != nil {
		return nil, err
	}
	var claims []engine.Claim
	for _, v := range volumes {
		run := v.Labels[labelClaim]
		claims = append(claims, engine.Claim{Run: run, Content: v.Labels[labelClaimContent], Idle: idle[run]})
	}
	slices.SortFunc(claims, func(a, b engine.Claim) int { return strings.Compare(a.Run, b.Run) })
	return claims, nil
}
