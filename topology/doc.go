// Package topology describes what metrelay needs on a RabbitMQ broker: exchanges, queues, bindings, policies and
// accounts. The description is plain data, which can be compared with a live broker, applied to it, or exported
// as a definitions file.
package topology
