//go:build linux

package containerd

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/containerd/containerd/api/events"
	eventsapi "github.com/containerd/containerd/api/services/events/v1"
	"github.com/containerd/typeurl/v2"
)

const holderTopic = "/tfrun/holder"

// Watch subscribes to the events of the containers whose names have the run's id.
func (h *handle) Watch(ctx context.Context, run string, changed func()) {
	namespace, names := fmt.Sprintf("namespace==%q", h.endpoint.Namespace), "^"+regexp.QuoteMeta(key("tfrun-"+run))+"-"
	request := &eventsapi.SubscribeRequest{Filters: []string{
		fmt.Sprintf(`%s,topic~="^/tasks/(start|exit|delete)$",event.container_id~=%q`, namespace, names),
		fmt.Sprintf(`%s,topic~="^/containers/|^%s$",event.id~=%q`, namespace, holderTopic, names),
	}}
	for {
		stream, err := h.events().Subscribe(ctx, request)
		// The first hint stands for whatever happened while nobody listened.
		for ; err == nil; _, err = stream.Recv() {
			changed()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryPause):
		}
	}
}

func (h *handle) events() eventsapi.EventsClient { return eventsapi.NewEventsClient(h.conn) }

// announce tells watchers of a holder's change, of which containerd knows nothing.
func (h *handle) announce(ctx context.Context, holder container) {
	if event, err := typeurl.MarshalAnyToProto(&events.ContainerUpdate{ID: holder.ID}); err == nil {
		_, _ = h.events().Publish(ctx, &eventsapi.PublishRequest{Topic: holderTopic, Event: event}) // only a hint
	}
}
