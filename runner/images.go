package runner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/go-multierror"
	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/runner/spec"
)

// The values of --pull.
const (
	pullAlways  = "always"
	pullMissing = "missing"
	pullNever   = "never"
)

// Pull is the state of one image's download.
type Pull struct {
	Image              string
	Layers, LayersDone int
	Bytes, BytesDone   int64
	// Ended is set on the last report, whether or not the pull worked.
	Ended bool
}

// pinImages makes sure of every image, and fixes each to one id for the whole run.
func (d *draft) pinImages(ctx context.Context, images engine.Images, progress Progress) error {
	var mu sync.Mutex
	locked := func(fn func()) {
		mu.Lock()
		defer mu.Unlock()
		fn()
	}
	f := fetcher{
		images: images, flag: d.request.Pull, logins: d.pullSecrets(),
		report: func(p Pull) { locked(func() { progress.Pull(p) }) },
		warn: func(message string) {
			locked(func() { d.note(spec.Note{Treatment: spec.Changed, Message: message, Warning: true}) })
		},
	}

	policies := pullPolicies(d.setup.Job)
	d.setup.Local.Images = map[string]pod.Image{}
	var fetches multierror.Group
	for _, ref := range slices.Sorted(maps.Keys(policies)) {
		fetches.Go(func() error {
			image, err := f.prefer(ctx, ref, d.request.PreferImages[ref], policies[ref])
			locked(func() { d.setup.Local.Images[ref] = pod.Image{ID: image.ID, User: image.User} })
			return err
		})
	}
	return errors.Join(fetches.Wait().WrappedErrors()...)
}

// pullSecrets are the Docker configurations in the job's imagePullSecrets.
func (d *draft) pullSecrets() [][]byte {
	var logins [][]byte
	for _, role := range d.setup.Job.Roles {
		for _, ref := range role.Template.Spec.ImagePullSecrets {
			for _, key := range []string{corev1.DockerConfigJsonKey, corev1.DockerConfigKey} {
				login := d.input.Objects.Secrets[ref.Name][key]
				if login != nil && !slices.ContainsFunc(logins, func(other []byte) bool { return bytes.Equal(other, login) }) {
					logins = append(logins, login)
				}
			}
		}
	}
	return logins
}

// pullPolicies gives each image the most eager policy of the containers that use it.
func pullPolicies(job *spec.Job) map[string]string {
	names := map[corev1.PullPolicy]string{corev1.PullAlways: pullAlways, corev1.PullNever: pullNever}
	eagerness := map[string]int{pullNever: 1, pullMissing: 2, pullAlways: 3}
	policies := map[string]string{}
	for _, role := range job.Roles {
		for _, c := range slices.Concat(role.Template.Spec.InitContainers, role.Template.Spec.Containers) {
			if policy := cmp.Or(names[c.ImagePullPolicy], pullMissing); role.Replicas > 0 && eagerness[policy] > eagerness[policies[c.Image]] {
				policies[c.Image] = policy
			}
		}
	}
	return policies
}

type fetcher struct {
	images engine.Images
	flag   string
	logins [][]byte
	report func(Pull)
	warn   func(string)
}

// prefer falls back on ref if the preferred image can't be had.
func (f fetcher) prefer(ctx context.Context, ref, preferred, policy string) (engine.Image, error) {
	if preferred != "" {
		image, err := f.fetch(ctx, preferred, pullMissing)
		if err == nil || ctx.Err() != nil {
			return image, err
		}
		f.warn(fmt.Sprintf("using %s, which may be another build, since %s can't be had: %v", ref, preferred, err))
	}
	return f.fetch(ctx, ref, policy)
}

func (f fetcher) fetch(ctx context.Context, ref, policy string) (engine.Image, error) {
	policy = cmp.Or(f.flag, policy)
	local, err := f.images.Image(ctx, ref)
	present := err == nil
	switch {
	case !present && !errors.Is(err, engine.ErrNotFound):
		return local, err
	case !present && policy == pullNever:
		return local, fmt.Errorf("the image %s is not on this machine, and its pull policy is never. Build or load it, or pass --pull missing", ref)
	case present && (policy != pullAlways || !local.FromRegistry && f.flag == ""):
		return local, nil // only the flag may replace a local build
	}

	f.report(Pull{Image: ref})
	last := Pull{Image: ref}
	err = f.images.Pull(ctx, ref, f.logins, func(p engine.PullProgress) {
		last = Pull{Image: ref, Layers: p.Layers, LayersDone: p.LayersDone, Bytes: p.Bytes, BytesDone: p.BytesDone}
		f.report(last)
	})
	last.Ended = true
	f.report(last)
	switch {
	case err == nil:
		return f.images.Image(ctx, ref)
	case present && ctx.Err() == nil:
		f.warn(fmt.Sprintf("using this machine's copy of %s, since the pull failed: %v", ref, err))
		return local, nil
	}
	return local, err
}
