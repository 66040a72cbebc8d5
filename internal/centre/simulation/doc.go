// Package simulation holds only tests. They run the real uplink and dispatch against a model of two brokers, in
// simulated time, while a seeded schedule orders each publish, confirm, ack, refusal and crash.
package simulation
