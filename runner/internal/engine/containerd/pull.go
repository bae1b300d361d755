//go:build linux

package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/containerd/containerd/v2/core/remotes/docker/config"
	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/login"
)

const (
	// hostsDir has the machine's mirrors and certificates, as ctr and nerdctl read them.
	hostsDir     = "/etc/containerd/certs.d"
	progressTick = 100 * time.Millisecond
	downloads    = 4
)

var errSilence = errors.New("the pull made no progress")

// Pull fetches an image, with each login in turn until one works, and unpacks it.
func (h *handle) Pull(ctx context.Context, ref string, dockerConfigs [][]byte, progress func(engine.PullProgress)) (err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	named, err := fullName(ref)
	if err != nil {
		return err
	}
	ctx, release, err := h.client.WithLease(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = release(context.WithoutCancel(ctx)) }() // it also expires

	domain := reference.Domain(named)
	logins, unusable := login.FromSecrets(named, dockerConfigs)
	var first error
	for i := 0; i <= len(logins) && !errors.Is(first, errSilence); i++ {
		var account login.Login
		if i < len(logins) {
			account = logins[i]
		} else if account, err = login.OfUser(ctx, h.endpoint.ConfigDir, domain); err != nil {
			unusable = errors.Join(unusable, err) // a public image needs no login
		}
		image, err := h.fetch(ctx, named, account, progress)
		if err == nil {
			return unpack(ctx, image)
		}
		if ctx.Err() != nil || unavailable(err) {
			return err
		}
		first = cmp.Or(first, err)
	}
	return errors.Join(fmt.Errorf("pulling %s: %w", ref, explainPull(first, domain)), unusable)
}

func explainPull(err error, domain string) error {
	says := func(phrase string) bool { return strings.Contains(err.Error(), phrase) }
	switch {
	case errors.Is(err, docker.ErrInvalidAuthorization) || says("401 Unauthorized") || says("403 Forbidden"):
		return fmt.Errorf("%w; check the name, and for a private image run `nerdctl login %s` (or `docker login`) or add an imagePullSecret", err, domain)
	case says("no match for platform"):
		return fmt.Errorf("%w; use an image that is built for this machine's architecture", err)
	case notFound(err):
		return fmt.Errorf("%w (%w); check the name and the tag", engine.ErrNotFound, err)
	case says("429 Too Many Requests"):
		return fmt.Errorf("%w; wait, or log in to raise the registry's limit", err)
	case says("no space left"):
		return fmt.Errorf("%w; free some of containerd's disk", err)
	case says("x509:") || says("HTTP response to HTTPS client"):
		return fmt.Errorf("%w; describe the registry in %s/%s/hosts.toml", err, hostsDir, domain)
	}
	return fmt.Errorf("%w; check that this machine can reach %s, or bring the image with `ctr images import`", err, domain)
}

func resolver(ctx context.Context, domain string, account login.Login) remotes.Resolver {
	registry, _ := docker.DefaultHost(domain)
	options := docker.ResolverOptions{Hosts: config.ConfigureHosts(ctx, config.HostOptions{
		HostDir: config.HostDirFromRoot(hostsDir),
		Credentials: func(host string) (user, secret string, _ error) {
			switch {
			case host != registry: // a mirror
				return "", "", nil
			case account.IdentityToken != "":
				return "", account.IdentityToken, nil
			}
			return account.Username, account.Password, nil
		},
	})}
	return docker.NewResolver(options)
}

// fetch downloads an image for this machine's platform.
func (h *handle) fetch(ctx context.Context, named reference.Named, account login.Login, progress func(engine.PullProgress)) (client.Image, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	tally := layerTally{done: map[digest.Digest]bool{}}
	var image client.Image
	fetched := make(chan error, 1)
	go func() {
		var err error
		image, err = h.client.Pull(ctx, named.String(), client.WithResolver(resolver(ctx, reference.Domain(named), account)),
			client.WithMaxConcurrentDownloads(downloads), client.WithImageHandlerWrapper(tally.watch))
		fetched <- err
	}()

	silence := time.AfterFunc(h.pullSilence, func() { cancel(errSilence) })
	defer silence.Stop()
	var last engine.PullProgress
	report := func() {
		active, _ := h.client.ContentStore().ListStatuses(ctx) // only for show
		if now := tally.total(ctx, active); now != last {
			last = now
			silence.Reset(h.pullSilence)
			if progress != nil {
				progress(now)
			}
		}
	}
	for ticks := time.Tick(progressTick); ; {
		select {
		case <-ticks:
			report()
		case err := <-fetched:
			if err != nil && errors.Is(context.Cause(ctx), errSilence) {
				return nil, fmt.Errorf("%w for %s", errSilence, h.pullSilence)
			}
			report()
			return image, err
		}
	}
}

// layerTally is the layers of one pull.
type layerTally struct {
	mu     sync.Mutex
	layers []ocispec.Descriptor
	done   map[digest.Digest]bool
}

// watch notes each thing that has been fetched, and the layers that it names.
func (t *layerTally) watch(fetch images.Handler) images.Handler {
	return images.HandlerFunc(func(ctx context.Context, desc ocispec.Descriptor) ([]ocispec.Descriptor, error) {
		children, err := fetch.Handle(ctx, desc)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.done[desc.Digest] = err == nil
		for _, child := range children {
			if images.IsLayerType(child.MediaType) {
				t.layers = append(t.layers, child)
			}
		}
		return children, err
	})
}

func (t *layerTally) total(ctx context.Context, active []content.Status) engine.PullProgress {
	t.mu.Lock()
	defer t.mu.Unlock()
	total := engine.PullProgress{Layers: len(t.layers)}
	for _, layer := range t.layers {
		total.Bytes += layer.Size
		if t.done[layer.Digest] {
			total.LayersDone++
			total.BytesDone += layer.Size
		} else if i := slices.IndexFunc(active, func(s content.Status) bool { return s.Ref == remotes.MakeRefKey(ctx, layer) }); i >= 0 {
			total.BytesDone += active[i].Offset
		}
	}
	return total
}
