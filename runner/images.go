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
	"github.com/tfrun/tfrun/runner/internal/images"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/runner/spec"
)

// Transfer is the state of one image on its way to one node.
type Transfer = images.Transfer

// pinImages makes sure of every image, and fixes each to one id for the whole run.
func (d *draft) pinImages(ctx context.Context, conns node.Conns, progress Progress) error {
	var mu sync.Mutex
	locked := func(fn func()) {
		mu.Lock()
		defer mu.Unlock()
		fn()
	}
	f := images.Fetcher{
		Conns: conns, Flag: d.request.Pull, Logins: d.pullSecrets(),
		Report: func(t Transfer) { locked(func() { progress.Transfer(t) }) },
		Warn: func(message string) {
			locked(func() { d.note(spec.Note{Treatment: spec.Changed, Message: message, Warning: true}) })
		},
	}
	if d.setup.NodeList && !slices.ContainsFunc(conns, func(c *node.Conn) bool { return c.ID == "" }) {
		workstation, err := d.query.Engine.Open("", nil)
		if err != nil {
			return err
		}
		defer workstation.Close()
		f.Workstation = workstation
	}

	policies := pullPolicies(d.setup.Job)
	d.setup.Local.Images, d.imageEnv = map[string]pod.Image{}, map[string][]string{}
	var fetches multierror.Group
	for _, ref := range slices.Sorted(maps.Keys(policies)) {
		fetches.Go(func() error {
			image, err := pin(ctx, f, ref, d.request.PreferImages[ref], policies[ref])
			locked(func() {
				d.setup.Local.Images[ref], d.imageEnv[ref] = pod.Image{ID: image.ID, User: image.User}, image.Env
			})
			return err
		})
	}
	return errors.Join(fetches.Wait().WrappedErrors()...)
}

// pin falls back on ref if the preferred image can't be had.
func pin(ctx context.Context, f images.Fetcher, ref, preferred, policy string) (engine.Image, error) {
	if preferred != "" {
		image, err := f.Pin(ctx, preferred, images.Missing)
		if err == nil || ctx.Err() != nil {
			return image, err
		}
		f.Warn(fmt.Sprintf("using %s, which may be another build, since %s can't be had: %v", ref, preferred, err))
	}
	return f.Pin(ctx, ref, policy)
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
	names := map[corev1.PullPolicy]string{corev1.PullAlways: images.Always, corev1.PullNever: images.Never}
	eagerness := map[string]int{images.Never: 1, images.Missing: 2, images.Always: 3}
	policies := map[string]string{}
	for _, role := range job.Roles {
		for _, c := range slices.Concat(role.Template.Spec.InitContainers, role.Template.Spec.Containers) {
			if policy := cmp.Or(names[c.ImagePullPolicy], images.Missing); role.Replicas > 0 && eagerness[policy] > eagerness[policies[c.Image]] {
				policies[c.Image] = policy
			}
		}
	}
	return policies
}
