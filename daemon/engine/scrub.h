/* Erases forgotten owner ids from the evidence in every ledger, so that they can be issued again.
 */
#pragma once

/* Starts a scan in the background once enough ids have been forgotten. */
void scrub_if_due(void);
