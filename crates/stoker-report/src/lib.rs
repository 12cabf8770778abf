//! Stoker's profiles, and the views of them.
