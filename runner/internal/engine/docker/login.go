package docker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/types"
	"github.com/docker/docker/api/types/registry"
)

// secretLogins returns the logins that pull secrets have for an image, and what
// is wrong with any secret that it can't read. It runs no credential helper
// that a secret names.
func secretLogins(image reference.Named, dockerConfigs [][]byte) (logins []registry.AuthConfig, unusable error) {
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
				logins = append(logins, apiLogin(auths[key]))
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

// userLogin returns the user's own login, which is empty if there is none.
func (e *Engine) userLogin(ctx context.Context, domain string) (registry.AuthConfig, error) {
	file, err := config.Load(cmp.Or(e.endpoint.ConfigDir, userConfigDir()))
	if err != nil {
		return registry.AuthConfig{}, fmt.Errorf("your own login was not tried: %w", err)
	}
	// A credential helper may wait for a password that nobody will type.
	ctx, cancel := context.WithTimeout(ctx, quick)
	defer cancel()
	auth, err := abandonable(ctx, func() (types.AuthConfig, error) { return file.GetAuthConfig(domain) })
	if err != nil {
		return registry.AuthConfig{}, fmt.Errorf("your own login was not tried: the credential helper named in %s failed: %w", file.Filename, err)
	}
	return apiLogin(auth), nil
}

func apiLogin(auth types.AuthConfig) registry.AuthConfig {
	return registry.AuthConfig{
		Username: auth.Username, Password: auth.Password, ServerAddress: auth.ServerAddress,
		IdentityToken: auth.IdentityToken, RegistryToken: auth.RegistryToken,
	}
}
