//go:build linux

package containerd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/labels"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// fullName spells a reference as containerd stores it.
func fullName(ref string) (reference.Named, error) {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return nil, fmt.Errorf("%q is not an image name: %w", ref, err)
	}
	return named, nil
}

// Image looks up a reference or an id. As in Docker, the id is the digest of the image's configuration.
func (h *handle) Image(ctx context.Context, ref string) (_ engine.Image, err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	record, err := h.findImage(ctx, ref)
	if err != nil {
		return engine.Image{}, err
	}
	store := h.client.ContentStore()
	manifest, err := images.Manifest(ctx, store, record.Target, platforms.Default())
	if notFound(err) {
		return engine.Image{}, fmt.Errorf("image %s for %s: %w", ref, platforms.DefaultString(), engine.ErrNotFound)
	}
	if err != nil {
		return engine.Image{}, err
	}
	config, err := h.imageConfig(ctx, manifest.Config.Digest)
	if err != nil {
		return engine.Image{}, err
	}
	image := engine.Image{ID: manifest.Config.Digest.String(), Arch: config.Architecture, User: config.Config.User, Env: config.Config.Env}
	for _, layer := range manifest.Layers {
		image.Size += layer.Size
	}
	target, err := store.Info(ctx, record.Target.Digest)
	image.FromRegistry = wasPulledAs(record.Name, target.Labels)
	return image, err
}

// wasPulledAs reads the label in which a pull notes where it found something.
func wasPulledAs(name string, contentLabels map[string]string) bool {
	named, err := fullName(name)
	if err != nil {
		return false
	}
	// Some clients leave the port out.
	host, _, _ := strings.Cut(reference.Domain(named), ":")
	return slices.ContainsFunc([]string{reference.Domain(named), host}, func(registry string) bool {
		return slices.Contains(strings.Split(contentLabels[labels.LabelDistributionSource+"."+registry], ","), reference.Path(named))
	})
}

func (h *handle) findImage(ctx context.Context, ref string) (images.Image, error) {
	absent := fmt.Errorf("image %s in containerd's namespace %s: %w", ref, h.endpoint.Namespace, engine.ErrNotFound)
	if id, err := digest.Parse(ref); err == nil {
		all, err := h.client.ImageService().List(ctx)
		for _, record := range all {
			if config, err := record.Config(ctx, h.client.ContentStore(), platforms.Default()); err == nil && config.Digest == id {
				return record, nil
			} else if unavailable(err) {
				return images.Image{}, err
			}
		}
		if err != nil {
			return images.Image{}, err
		}
		return images.Image{}, absent
	}
	named, err := fullName(ref)
	if err != nil {
		return images.Image{}, err
	}
	// ctr stores a name as it was typed.
	for _, name := range []string{named.String(), ref} {
		if record, err := h.client.ImageService().Get(ctx, name); !notFound(err) {
			return record, err
		}
	}
	return images.Image{}, absent
}

func (h *handle) imageConfig(ctx context.Context, id digest.Digest) (config ocispec.Image, _ error) {
	data, err := content.ReadBlob(ctx, h.client.ContentStore(), ocispec.Descriptor{Digest: id})
	if err != nil {
		return config, err
	}
	return config, json.Unmarshal(data, &config)
}

type imageKey struct{ run, id string }

// runImage is an image that is unpacked, and held for a run.
type runImage struct {
	mu       sync.Mutex
	ready    bool
	config   ocispec.ImageConfig
	snapshot string
	accounts *accounts
}

func leaseOf(run string) leases.Lease { return leases.Lease{ID: key("tfrun-" + run)} }

// imageFor holds an image by the run's lease, so that restarts have it even if its tag moves.
func (h *handle) imageFor(ctx context.Context, run, id string) (*runImage, error) {
	entry, _ := h.images.LoadOrStore(imageKey{run, id}, new(runImage))
	image := entry.(*runImage)
	image.mu.Lock()
	defer image.mu.Unlock()
	if image.ready {
		return image, nil
	}
	// The configuration in its turn holds the unpacked layers.
	manager := h.client.LeasesService()
	if _, err := manager.Create(ctx, leases.WithID(leaseOf(run).ID)); ignoreExists(err) != nil {
		return nil, err
	}
	if err := manager.AddResource(ctx, leaseOf(run), leases.Resource{ID: id, Type: "content"}); err != nil {
		return nil, err
	}
	config, err := h.imageConfig(ctx, digest.Digest(id))
	if err == nil {
		image.config, image.snapshot = config.Config, identity.ChainID(config.RootFS.DiffIDs).String()
		if _, err = h.snapshots().Stat(ctx, image.snapshot); notFound(err) {
			var record images.Image
			if record, err = h.findImage(ctx, id); err == nil {
				err = unpack(ctx, client.NewImage(h.client, record))
			}
		}
	}
	if notFound(err) || errors.Is(err, engine.ErrNotFound) {
		return nil, fmt.Errorf("its image was removed or replaced after the job was submitted (%w); run the job again", err)
	}
	image.ready = err == nil
	return image, err
}

func unpack(ctx context.Context, image client.Image) error {
	if err := image.Unpack(ctx, defaults.DefaultSnapshotter); err != nil {
		return fmt.Errorf("unpacking %s: %w", image.Name(), err)
	}
	return nil
}

// readAccounts looks into the image's files the first time, by way of inside.
func (image *runImage) readAccounts(inside func(func() error) error) (accounts, error) {
	image.mu.Lock()
	defer image.mu.Unlock()
	if image.accounts == nil {
		err := inside(func() error {
			image.accounts = &accounts{passwd: readAccountFile("/etc/passwd"), group: readAccountFile("/etc/group")}
			return nil
		})
		if err != nil {
			return accounts{}, err
		}
	}
	return *image.accounts, nil
}

func (h *handle) releaseImages(ctx context.Context, run string) error {
	for held := range h.images.Range {
		if held.(imageKey).run == run {
			h.images.Delete(held)
		}
	}
	return ignoreNotFound(h.client.LeasesService().Delete(ctx, leaseOf(run)))
}
