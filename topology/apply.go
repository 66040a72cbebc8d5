package topology

import (
	"fmt"
	"io"
	"strings"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/rabbit/management"
)

// PlanFor reads a virtual host and compares it with what the topics need.
func PlanFor(api *rabbithole.Client, vhost string, tier Tier, topics []Topic) (*Plan, error) {
	live, err := Read(api, vhost)
	if err != nil {
		return nil, err
	}
	want, err := Describe(tier, topics, live)
	if err != nil {
		return nil, err
	}
	return Compare(want, live), nil
}

// Apply makes what the topics need, and returns the plan that it followed. It can be repeated.
func Apply(api *rabbithole.Client, vhost string, tier Tier, topics []Topic) (*Plan, error) {
	plan, err := PlanFor(api, vhost, tier, topics)
	if err != nil {
		return nil, err
	}
	return plan, plan.Apply(api)
}

// applyWait is long because the broker answers only when every queue has elected its leader.
const applyWait = 5 * time.Minute

// Apply makes the plan's changes, or none if it has conflicts. The account needs the tag administrator.
func (p *Plan) Apply(api *rabbithole.Client) error {
	if len(p.Conflicts) > 0 {
		return fmt.Errorf("nothing was changed:\n  %s", strings.Join(p.Conflicts, "\n  "))
	}
	if len(p.Changes) == 0 {
		return nil
	}
	api = new(*api)
	api.SetTimeout(applyWait)
	if p.live.info == nil || p.missing.QuorumByDefault {
		if err := management.Done(api.PutVhost(p.live.Vhost, p.vhostSettings())); err != nil {
			return fmt.Errorf("set up the virtual host %q: %w", p.live.Vhost, err)
		}
	}
	// An import sets policies first, so no queue is ever without its own.
	if err := management.Done(api.UploadDefinitions(p.missing.definitions(p.live.Vhost))); err != nil {
		return fmt.Errorf("apply the topology to the virtual host %q: %w", p.live.Vhost, err)
	}
	return nil
}

// vhostSettings repeats what is there, since the API resets what it is not told.
func (p *Plan) vhostSettings() (s rabbithole.VhostSettings) {
	if has := p.live.info; has != nil {
		s = rabbithole.VhostSettings{Description: has.Description, Tags: has.Tags, Tracing: has.Tracing}
	}
	if p.missing.QuorumByDefault {
		s.DefaultQueueType = Quorum
	}
	return s
}

// Print writes the plan as a table.
func (p *Plan) Print(out io.Writer) {
	for _, c := range p.Changes {
		fmt.Fprintln(out, strings.TrimSpace(fmt.Sprintf("%s %-8s %-36s %s", c.Action, c.Kind, c.Name, c.Detail)))
	}
	for _, note := range p.Notes {
		fmt.Fprintln(out, "note:", note)
	}
	for _, conflict := range p.Conflicts {
		fmt.Fprintln(out, "conflict:", conflict)
	}
	if len(p.Changes)+len(p.Conflicts) == 0 {
		fmt.Fprintln(out, "The topology is in place.")
	}
}
