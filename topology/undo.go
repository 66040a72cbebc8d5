package topology

import (
	"errors"
	"fmt"
	"net/http"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/rabbit/management"
)

// Undo removes the exchanges, queues, policies and plain bindings that [Plan.Apply] made, in whole or in part.
// The queues go with all that they hold, so use it only before anything has been sent to them.
func (p *Plan) Undo(api *rabbithole.Client) error {
	var errs []error
	removed := func(name string, response *http.Response, err error) {
		err = management.Done(response, err)
		if err != nil && !management.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("remove %s: %w", name, err))
		}
	}
	for _, b := range p.missing.Bindings {
		b.PropertiesKey = b.RoutingKey // The API's name for a binding with no arguments.
		response, err := api.DeleteBinding(p.live.Vhost, b)
		removed("the binding to "+b.Destination, response, err)
	}
	for _, x := range p.missing.Exchanges {
		response, err := api.DeleteExchange(p.live.Vhost, x.Name)
		removed("the exchange "+x.Name, response, err)
	}
	for _, q := range p.missing.Queues {
		response, err := api.DeleteQueue(p.live.Vhost, q.Name)
		removed("the queue "+q.Name, response, err)
	}
	for _, policy := range p.missing.Policies {
		_, existed := p.live.Policy(policy.Name)
		if existed {
			continue
		}
		response, err := api.DeletePolicy(p.live.Vhost, policy.Name)
		removed("the policy "+policy.Name, response, err)
	}
	return errors.Join(errs...)
}
