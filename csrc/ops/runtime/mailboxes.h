// Whose a deferred error is. Each thread has a mailbox, into which its kernels report.
#pragma once

namespace torch_tileops::ops {

// For errors that no known thread made, such as those of a graph, which any thread may replay.
inline constexpr int kSharedMailbox = 0;

// In a backward pass, that of the thread which ran the forward pass.
int own_mailbox();

// The mailboxes below this number have been handed out.
int mailboxes_in_use();

// Whether no living thread has it, so that its error is anyone's to collect.
bool is_unowned(int mailbox);

// Python's join() returns a moment before its thread has ended. So whoever finds an error in
// another thread's mailbox calls this, which waits for that moment, but only once until reopen().
void let_owner_end(int mailbox);
void reopen(int mailbox);

}  // namespace torch_tileops::ops
