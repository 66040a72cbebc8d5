package broker

import amqp "github.com/rabbitmq/amqp091-go"

// Channel is the one that a publisher has at present.
func (p *Publisher) Channel() *amqp.Channel { return p.current.Load().ch }
