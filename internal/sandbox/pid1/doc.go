// Package pid1 is the first process inside the Linux sandbox. It opens the proxy's listeners,
// restricts and starts the command, relays signals, suspends the sandbox on request, and kills every
// process when the command or the supervisor ends.
//
// It starts from package initialisation and imports little, so it runs before the rest of the
// program is initialised.
package pid1
