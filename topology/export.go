package topology

import (
	"encoding/json"
	"io"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

// Export writes a definitions file, which RabbitMQ imports at boot or by rabbitmqctl import_definitions.
func (t *Topology) Export(out io.Writer, vhost string) error {
	type host struct {
		Name     string            `json:"name"`
		Metadata map[string]string `json:"metadata,omitempty"`
	}
	file := struct {
		Vhosts []host `json:"vhosts"`
		*rabbithole.ExportedDefinitions
	}{[]host{{Name: vhost}}, t.definitions(vhost)}
	if t.QuorumByDefault {
		file.Vhosts[0].Metadata = map[string]string{"default_queue_type": Quorum}
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(file)
}

func (t *Topology) definitions(vhost string) *rabbithole.ExportedDefinitions {
	return &rabbithole.ExportedDefinitions{
		Policies: each(t.Policies, func(p rabbithole.Policy) rabbithole.PolicyDefinition {
			return rabbithole.PolicyDefinition{
				"vhost":      vhost,
				"name":       p.Name,
				"pattern":    p.Pattern,
				"apply-to":   p.ApplyTo,
				"priority":   p.Priority,
				"definition": p.Definition,
			}
		}),
		Exchanges: each(t.Exchanges, func(x rabbithole.ExchangeInfo) rabbithole.ExchangeInfo {
			x.Vhost = vhost
			return x
		}),
		Queues: each(t.Queues, func(q rabbithole.QueueInfo) rabbithole.QueueInfo { q.Vhost = vhost; return q }),
		Bindings: each(t.Bindings, func(b rabbithole.BindingInfo) rabbithole.BindingInfo {
			b.Vhost = vhost
			return b
		}),
	}
}

func each[From, To any](list []From, convert func(From) To) *[]To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return &converted
}
