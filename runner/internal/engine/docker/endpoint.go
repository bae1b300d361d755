package docker

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/cli/cli/config"
	clicontext "github.com/docker/cli/cli/context"
	"github.com/docker/cli/cli/context/store"
	"github.com/docker/docker/client"
	"github.com/docker/go-connections/tlsconfig"

	"github.com/tfrun/tfrun/runner/internal/engine/internal/login"
	"github.com/tfrun/tfrun/runner/internal/node/ssh"
)

// Endpoint is how to reach a daemon, whatever the environment of the process that uses it.
type Endpoint struct {
	// Host is a unix://, tcp:// or ssh:// URL.
	Host          string `json:"host"`
	TLS           bool   `json:"tls,omitempty"`
	SkipTLSVerify bool   `json:"skipTLSVerify,omitempty"`
	CAFile        string `json:"caFile,omitempty"`
	CertFile      string `json:"certFile,omitempty"`
	KeyFile       string `json:"keyFile,omitempty"`
	// SSH is set with an ssh:// Host.
	SSH *ssh.Target `json:"ssh,omitempty"`
	// ConfigDir has the config.json with the user's logins. Empty: this process's own.
	ConfigDir string `json:"configDir,omitempty"`
}

// FindEndpoint returns the daemon that the docker command would use.
func FindEndpoint() (Endpoint, error) {
	dir := login.UserDir()
	name := os.Getenv("DOCKER_CONTEXT")
	// The docker command, too, carries on without a config.json that it can't read.
	if file, err := config.Load(dir); err == nil {
		name = cmp.Or(name, file.CurrentContext)
	}
	endpoint := Endpoint{Host: os.Getenv(client.EnvOverrideHost), ConfigDir: dir}
	source := client.EnvOverrideHost
	if endpoint.Host != "" || name == "" || name == "default" {
		endpoint.readTLSEnv()
	} else {
		source = fmt.Sprintf("the Docker context %q", name)
		if err := endpoint.readContext(name); err != nil {
			return Endpoint{}, fmt.Errorf("%s: %w; `docker context ls` shows those that exist", source, err)
		}
	}
	if err := endpoint.completeHost(); err != nil {
		return Endpoint{}, fmt.Errorf("%s: %w", source, err)
	}
	return endpoint, nil
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

func (ep *Endpoint) readTLSEnv() {
	verify := os.Getenv(client.EnvTLSVerify) != ""
	if verify || os.Getenv("DOCKER_TLS") != "" {
		ep.findTLSFiles(absolute(cmp.Or(os.Getenv(client.EnvOverrideCertPath), ep.ConfigDir)))
		ep.TLS, ep.SkipTLSVerify = true, !verify
	}
}

func (ep *Endpoint) readContext(name string) error {
	contexts := store.New(filepath.Join(ep.ConfigDir, "contexts"), store.NewConfig(nil,
		store.EndpointTypeGetter("docker", func() any { return &clicontext.EndpointMetaBase{} })))
	metadata, err := contexts.GetMetadata(name)
	if err != nil {
		return err
	}
	docker, ok := metadata.Endpoints["docker"].(clicontext.EndpointMetaBase)
	if !ok {
		return fmt.Errorf("it names no Docker daemon")
	}
	ep.findTLSFiles(filepath.Join(contexts.GetStorageInfo(name).TLSPath, "docker"))
	ep.Host, ep.SkipTLSVerify = docker.Host, docker.SkipTLSVerify
	ep.TLS = ep.SkipTLSVerify || ep.CAFile != "" || ep.CertFile != ""
	return nil
}

func (ep *Endpoint) findTLSFiles(dir string) {
	for name, field := range map[string]*string{"ca.pem": &ep.CAFile, "cert.pem": &ep.CertFile, "key.pem": &ep.KeyFile} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			*field = filepath.Join(dir, name)
		}
	}
}

// completeHost spells out the parts of an address that Docker lets users omit.
func (ep *Endpoint) completeHost() error {
	host := strings.TrimSpace(ep.Host)
	scheme, rest, found := strings.Cut(host, "://")
	if !found {
		scheme, rest = "tcp", host
	}
	switch {
	case host == "" || host == "unix://":
		ep.Host = client.DefaultDockerHost
		return nil
	case scheme == "unix":
		ep.Host = "unix://" + absolute(rest)
		return nil
	case scheme == "ssh":
		target, err := ssh.Parse(host)
		ep.Host, ep.SSH = host, &target
		return err
	}
	u, err := url.Parse("tcp://" + rest)
	if err != nil || scheme != "tcp" || strings.HasPrefix(rest, "/") {
		return fmt.Errorf("%q is not a daemon's address; write unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST", ep.Host)
	}
	port := "2375"
	if ep.TLS {
		port = "2376"
	}
	ep.Host = "tcp://" + net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), port)) + u.Path
	return nil
}

func (ep *Endpoint) local() bool { return strings.HasPrefix(ep.Host, "unix://") }

func (ep *Endpoint) connect(link Link, keepAlive bool) (*client.Client, error) {
	transport := &http.Transport{MaxIdleConnsPerHost: parallelism, IdleConnTimeout: 30 * time.Second, DisableKeepAlives: !keepAlive}
	options := []client.Opt{
		client.WithHTTPClient(&http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}),
		client.WithAPIVersionNegotiation(),
	}
	if link != nil {
		options = append(options, throughLink(link, transport))
	} else {
		options = append(options, client.WithHost(ep.Host))
	}
	if ep.TLS && strings.HasPrefix(ep.Host, "tcp://") {
		var err error
		transport.TLSClientConfig, err = tlsconfig.Client(tlsconfig.Options{
			CAFile: ep.CAFile, CertFile: ep.CertFile, KeyFile: ep.KeyFile,
			InsecureSkipVerify: ep.SkipTLSVerify, ExclusiveRootPools: true,
		})
		if err != nil {
			return nil, fmt.Errorf("the TLS files for Docker at %s: %w", ep.Host, err)
		}
	}
	api, err := client.NewClientWithOpts(options...)
	if err != nil {
		return nil, fmt.Errorf("the Docker address %q: %w", ep.Host, err)
	}
	return api, nil
}
