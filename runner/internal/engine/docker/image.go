package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/login"
)

const unpackingTime = 30 * time.Minute

var errSilence = errors.New("the pull made no progress")

// Image looks up a reference or an image id.
func (e *Engine) Image(ctx context.Context, ref string) (_ engine.Image, err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	if _, err := reference.ParseAnyReference(ref); err != nil {
		return engine.Image{}, fmt.Errorf("%q is not an image name: %w", ref, err)
	}
	found, err := e.api.ImageInspect(ctx, ref)
	if err != nil {
		return engine.Image{}, markNotFound(err, "image "+ref)
	}
	// A digest under another name only says that this one came from `docker tag`.
	result := engine.Image{ID: found.ID, Arch: found.Architecture, Size: found.Size, FromRegistry: slices.ContainsFunc(found.RepoDigests, func(digest string) bool {
		return repository(digest) == repository(ref)
	})}
	if found.Config != nil {
		result.User, result.Env = found.Config.User, found.Config.Env
	}
	return result, nil
}

// Published asks the registry, but only under containerd's image store, which gives a local build a digest too.
func (e *Engine) Published(ctx context.Context, ref, id string) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	info, err := e.knownInfo(ctx)
	if err == nil && !slices.Contains(info.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"}) {
		return true
	}
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil {
		return false
	}
	account, _ := login.OfUser(ctx, e.endpoint.ConfigDir, reference.Domain(named)) // a public image needs none
	auth, err := encodeLogin(account)
	if err == nil {
		_, err = e.api.DistributionInspect(ctx, named.Name()+"@"+id, auth)
	}
	return err == nil
}

func encodeLogin(account login.Login) (string, error) {
	return registry.EncodeAuthConfig(registry.AuthConfig{
		Username: account.Username, Password: account.Password, ServerAddress: account.ServerAddress,
		IdentityToken: account.IdentityToken, RegistryToken: account.RegistryToken,
	})
}

func repository(ref string) string {
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil {
		return ref
	}
	return named.Name()
}

// Pull fetches an image, with each login in turn until one works.
func (e *Engine) Pull(ctx context.Context, ref string, dockerConfigs [][]byte, progress func(engine.PullProgress)) error {
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil {
		return fmt.Errorf("%q is not an image name: %w", ref, err)
	}
	domain := reference.Domain(named)
	logins, unusable := login.FromSecrets(named, dockerConfigs)
	var first error
	for i := 0; i <= len(logins); i++ {
		var account login.Login
		if i < len(logins) {
			account = logins[i]
		} else if account, err = login.OfUser(ctx, e.endpoint.ConfigDir, domain); err != nil {
			unusable = errors.Join(unusable, err) // a public image needs no login
		}
		err := e.pull(ctx, reference.TagNameOnly(named).String(), account, progress)
		if err == nil || ctx.Err() != nil || lostContact(err) {
			return e.explain(err)
		}
		first = cmp.Or(first, err)
		if errors.Is(err, errSilence) {
			break
		}
	}
	return errors.Join(fmt.Errorf("pulling %s: %w", ref, explainPull(first, domain)), unusable)
}

func explainPull(err error, domain string) error {
	switch {
	case says(err, "unauthorized", "access denied", "denied: ", "no basic auth credentials", "authentication required"):
		return fmt.Errorf("%w; check the name, and for a private image run `docker login %s` or add an imagePullSecret", err, domain)
	case says(err, "no matching manifest"):
		return fmt.Errorf("%w; use an image that is built for this machine's architecture", err)
	case cerrdefs.IsNotFound(err) || says(err, "manifest unknown"):
		return fmt.Errorf("%w (%w); check the name and the tag", engine.ErrNotFound, err)
	case says(err, "toomanyrequests"):
		return fmt.Errorf("%w; wait, or raise the registry's limit with `docker login %s`", err, domain)
	case says(err, "no space left"):
		return fmt.Errorf("%w; free some of Docker's disk (`docker system df` shows what fills it)", err)
	case says(err, "x509:", "HTTP response to HTTPS client"):
		return fmt.Errorf("%w; put the registry's certificate in /etc/docker/certs.d/%s, or list it under insecure-registries", err, domain)
	}
	return fmt.Errorf("%w; check that the Docker daemon can reach %s, or bring the image with `docker load`", err, domain)
}

// pullMessage is one entry of the daemon's account of a pull. A failure comes
// as such an entry too, after the HTTP status has said that all is well.
type pullMessage struct {
	ID, Status     string
	Error          string
	ErrorDetail    struct{ Message string }
	ProgressDetail struct{ Current, Total int64 }
}

func (e *Engine) pull(ctx context.Context, ref string, account login.Login, progress func(engine.PullProgress)) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(e.pullSilence, func() { cancel(errSilence) })
	defer func() {
		silence.Stop()
		if err != nil && errors.Is(context.Cause(ctx), errSilence) {
			err = fmt.Errorf("%w for %s", errSilence, e.pullSilence)
		}
	}()
	auth, err := encodeLogin(account)
	if err != nil {
		return err
	}
	body, err := e.api.ImagePull(ctx, ref, image.PullOptions{RegistryAuth: auth})
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	state := layers{}
	return readMessages(body, func(message pullMessage) {
		// With containerd's image store, a stalled download is reported again and again,
		// and before Docker 28 nothing is said while a layer is unpacked.
		if message.Status == "Downloading" && message.ProgressDetail.Current == state[message.ID].BytesDone {
			return
		}
		if state.update(message) && progress != nil {
			progress(state.total())
		}
		if total := state.total(); total.Bytes > 0 && total.BytesDone == total.Bytes {
			silence.Reset(unpackingTime)
		} else {
			silence.Reset(e.pullSilence)
		}
	})
}

func readMessages(body io.Reader, each func(pullMessage)) error {
	decoder := json.NewDecoder(body)
	for {
		var message pullMessage
		if err := decoder.Decode(&message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if text := cmp.Or(message.ErrorDetail.Message, message.Error); text != "" {
			return errors.New(text)
		}
		each(message)
	}
}

// layers is the progress of each layer of a pull.
type layers map[string]engine.PullProgress

// update reports whether the message was news of a layer.
func (l layers) update(message pullMessage) bool {
	layer := l[message.ID]
	switch message.Status {
	case "Pulling fs layer", "Waiting":
	case "Downloading":
		layer.BytesDone = message.ProgressDetail.Current
		layer.Bytes = max(message.ProgressDetail.Total, layer.BytesDone)
	case "Download complete":
		layer.BytesDone = layer.Bytes
	case "Pull complete", "Already exists":
		layer.BytesDone, layer.LayersDone = layer.Bytes, 1
	default:
		return false
	}
	l[message.ID] = layer
	return true
}

func (l layers) total() engine.PullProgress {
	total := engine.PullProgress{Layers: len(l)}
	for _, layer := range l {
		total.LayersDone += layer.LayersDone
		total.Bytes += layer.Bytes
		total.BytesDone += layer.BytesDone
	}
	return total
}
