package topology

// SubscriptionKind is the kind of record that holds a Subscription, under the subscription's name.
const SubscriptionKind = "subscription"

// Subscription says which reports a consumer gets, in which form, and where. It has a Queue or an Exchange.
type Subscription struct {
	Name     string `json:"name"`
	Filter   string `json:"filter,omitempty"` // empty matches every report
	Form     string `json:"form"`             // raw or cts2
	Queue    string `json:"queue,omitempty"`
	Exchange string `json:"exchange,omitempty"`
}
