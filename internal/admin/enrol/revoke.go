package enrol

import (
	"fmt"
	"strings"

	"github.com/metrelay/metrelay/internal/rabbit/management"
)

// Revoke deletes enrolled users and ends their connections, or does nothing if a name is not enrolled.
// Their records stay, so that what they sent before is still checked.
func (o Office) Revoke(names []string) error {
	users, err := o.users()
	if err != nil {
		return err
	}
	for _, name := range names {
		tags, exists := users[name]
		if !exists {
			return fmt.Errorf("the broker has no account %.80q", name)
		}
		if len(tags) != 1 || !strings.HasPrefix(tags[0], tagPrefix) {
			return fmt.Errorf("the user %s was not made by metctl enrol: remove it with rabbitmqctl, if you mean to",
				name)
		}
	}
	for _, name := range names {
		if err := management.Done(o.API.DeleteUser(name)); err != nil {
			return o.API.Explain("revoke "+name, err)
		}
	}
	return nil
}
