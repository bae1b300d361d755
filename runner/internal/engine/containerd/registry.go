//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"

	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/containerd/containerd/v2/core/remotes/docker/config"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/login"
)

// defaultHostsDirs have the machine's mirrors and certificates, as Kubernetes' containerd reads them.
var defaultHostsDirs = []string{"/etc/containerd/certs.d", "/etc/docker/certs.d"}

func (h *handle) resolver(ctx context.Context, domain string, account login.Login) remotes.Resolver {
	registry, _ := docker.DefaultHost(domain)
	return docker.NewResolver(docker.ResolverOptions{Hosts: config.ConfigureHosts(ctx, config.HostOptions{
		HostDir: h.hostDir,
		Credentials: func(host string) (user, secret string, _ error) {
			switch {
			case host != registry: // a mirror
				return "", "", nil
			case account.IdentityToken != "":
				return "", account.IdentityToken, nil
			}
			return account.Username, account.Password, nil
		},
	})})
}

// hostDir is the first directory that describes a registry, if any does.
func (h *handle) hostDir(host string) (string, error) {
	for _, root := range h.hostsDirs {
		if dir, err := config.HostDirFromRoot(root)(host); !notFound(err) {
			return dir, err
		}
	}
	return "", nil
}

func explainPull(err error, domain string) error {
	switch {
	case errors.Is(err, docker.ErrInvalidAuthorization) || says(err, "401 Unauthorized", "403 Forbidden"):
		return fmt.Errorf("%w; check the name, and for a private image run `nerdctl login %s` (or `docker login`) or add an imagePullSecret", err, domain)
	case says(err, "no match for platform"):
		return fmt.Errorf("%w; use an image that is built for this machine's architecture", err)
	case notFound(err):
		return fmt.Errorf("%w (%w); check the name and the tag", engine.ErrNotFound, err)
	case says(err, "429 Too Many Requests"):
		return fmt.Errorf("%w; wait, or log in to raise the registry's limit", err)
	case says(err, "no space left"):
		return fmt.Errorf("%w; free some of containerd's disk", err)
	case says(err, "x509:", "HTTP response to HTTPS client"):
		return fmt.Errorf("%w; describe the registry in %s/%s/hosts.toml", err, defaultHostsDirs[0], domain)
	}
	return fmt.Errorf("%w; check that this machine can reach %s, or bring the image with `ctr images import`", err, domain)
}
