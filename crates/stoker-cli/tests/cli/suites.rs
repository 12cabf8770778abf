//! Folders of profiles, and reports that join them.
