package lab

import "golang.org/x/sync/errgroup"

// StopManagement closes the management API of every node. AMQP goes on.
func (c *Cluster) StopManagement() error {
	return c.evalOnAll("ok = application:stop(rabbitmq_management).")
}

// StartManagement ends StopManagement.
func (c *Cluster) StartManagement() error {
	return c.evalOnAll("ok = application:start(rabbitmq_management).")
}

func (c *Cluster) evalOnAll(erlang string) error {
	var group errgroup.Group
	for _, n := range c.Nodes {
		group.Go(func() error {
			_, err := n.Ctl("eval", erlang)
			return err
		})
	}
	return group.Wait()
}
