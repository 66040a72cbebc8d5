package topology

import (
	"fmt"
	"slices"

	"github.com/metrelay/metrelay/envelope"
)

// AccountKind is the kind of record that holds an Account, under the account's name.
const AccountKind = "account"

// A Role says what an account is for.
type Role string

// The roles of an enrolled account.
const (
	RoleStation   Role = "station"   // publishes as itself
	RoleGateway   Role = "gateway"   // publishes for the stations given to it
	RoleProcessor Role = "processor" // a gateway that also reads the processor's queue
	RoleProvince  Role = "province"  // publishes bundles as its centre
	RoleConsumer  Role = "consumer"  // reads its own queue
)

// An Account is what an enrolled user of the broker may claim. The broker holds it to its own
// routing keys, and [Accounts] holds a report's headers to the key.
type Account struct {
	Name     string   `json:"name"`
	Role     Role     `json:"role"`
	Centre   string   `json:"centre,omitempty"`
	Stations []string `json:"stations,omitempty"` // of a gateway or a processor
}

// Accounts checks reports against the enrolled accounts. It never changes, so goroutines may share it.
// A nil *Accounts has none enrolled.
type Accounts struct{ byName map[string]Account }

// NewAccounts indexes the records of accounts.
func NewAccounts(records map[string]Account) *Accounts {
	byName := make(map[string]Account, len(records))
	for _, account := range records {
		account.Stations = slices.Sorted(slices.Values(account.Stations))
		byName[account.Name] = account
	}
	return &Accounts{byName}
}

func (a *Accounts) find(key string) (Account, bool) {
	if a == nil {
		return Account{}, false
	}
	account, ok := a.byName[envelope.KeySender(key)]
	return account, ok
}

// Check says why a report that was published singly belongs in quarantine.
// One whose key names no enrolled sender passes as it is.
func (a *Accounts) Check(r *envelope.Report) error {
	account, ok := a.find(r.Key)
	if !ok || account.Role == RoleProvince || account.Role == RoleConsumer {
		return nil
	}
	if r.Sender != account.Name {
		return fmt.Errorf("the report claims the sender %.40q, but came from the account %s", r.Sender, account.Name)
	}
	_, given := slices.BinarySearch(account.Stations, r.Station)
	if !given && r.Station != "" && r.Station != account.Name {
		return fmt.Errorf("the report claims the station %.40q, for which the account %s is not enrolled",
			r.Station, account.Name)
	}
	if account.Centre != "" && r.Centre != account.Centre {
		return fmt.Errorf("the report claims the centre %.40q, but the account %s belongs to %s",
			r.Centre, account.Name, account.Centre)
	}
	return nil
}

// CheckBundle says why a report belongs in quarantine, given the routing key of its bundle
// and the centre that the bundle names.
func (a *Accounts) CheckBundle(key, centre string, r *envelope.Report) error {
	if key != "B."+centre {
		return fmt.Errorf("the bundle claims the centre %.40q, but came under the key %s", centre, key)
	}
	if account, ok := a.find(key); ok && account.Role == RoleProvince && r.Centre != centre {
		return fmt.Errorf("the report claims the centre %.40q, but came from the account of %s", r.Centre, centre)
	}
	return nil
}
