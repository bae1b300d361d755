// Package login finds the credentials with which to pull an image.
package login

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/types"
)

// helperPatience bounds a credential helper, which may wait for a password that nobody will type.
const helperPatience = 30 * time.Second

// Login is one registry's credentials. The zero value is anonymous.
type Login = types.AuthConfig

// FromSecrets returns the logins that pull secrets have for an image, and what
// is wrong with any secret that it can't read. It runs no credential helper
// that a secret names.
func FromSecrets(image reference.Named, dockerConfigs [][]byte) (logins []Login, unusable error) {
	for i, data := range dockerConfigs {
		auths, err := parseLogins(data)
		if err != nil {
			// The parser's own message could quote the secret.
			unusable = errors.Join(unusable, fmt.Errorf("pull secret %d is not a valid Docker config.json, and was skipped", i+1))
			continue
		}
		// Of two keys that match, the longer path or the host with no wildcard sorts later.
		for _, key := range slices.Backward(slices.Sorted(maps.Keys(auths))) {
			if covers(key, image) {
				logins = append(logins, auths[key])
			}
		}
	}
	return logins, unusable
}

// parseLogins reads a config.json, or a .dockercfg, which is only its "auths".
func parseLogins(data []byte) (map[string]types.AuthConfig, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var top map[string]json.RawMessage
	if err := json.Unmarshal(data, &top); err != nil {
		return nil, err
	}
	if top["auths"] == nil {
		data = fmt.Appendf(nil, `{"auths": %s}`, data)
	}
	file, err := config.LoadFromReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return file.AuthConfigs, nil
}

// covers says whether a pull secret's key applies to an image. As in
// Kubernetes, a key may have a scheme, a path, and * for one part of the host.
func covers(key string, image reference.Named) bool {
	if _, rest, found := strings.Cut(key, "://"); found {
		key = rest
	}
	host, prefix, _ := strings.Cut(key, "/")
	if version, rest, _ := strings.Cut(prefix, "/"); version == "v1" || version == "v2" {
		prefix = rest
	}
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		host = "docker.io"
	}
	domain := reference.Domain(image)
	matched, _ := path.Match(strings.ReplaceAll(host, ".", "/"), strings.ReplaceAll(domain, ".", "/"))
	return (matched || host == domain) && strings.HasPrefix(reference.Path(image), prefix)
}

// UserDir is where this process's user keeps Docker's config.json.
func UserDir() string {
	home, _ := os.UserHomeDir()
	dir := cmp.Or(os.Getenv(config.EnvOverrideConfigDir), filepath.Join(home, ".docker"))
	if absolute, err := filepath.Abs(dir); err == nil {
		return absolute
	}
	return dir
}

// OfUser returns the login that dir, or else UserDir, has for a registry. It is
// empty if there is none.
func OfUser(ctx context.Context, dir, domain string) (Login, error) {
	file, err := config.Load(cmp.Or(dir, UserDir()))
	if err != nil {
		return Login{}, fmt.Errorf("your own login was not tried: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, helperPatience)
	defer cancel()
	var found Login
	answered := make(chan error, 1)
	go func() {
		var err error
		found, err = file.GetAuthConfig(domain)
		answered <- err
	}()
	select {
	case err = <-answered:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return Login{}, fmt.Errorf("your own login was not tried: the credential helper named in %s failed: %w", file.Filename, err)
	}
	return found, nil
}
