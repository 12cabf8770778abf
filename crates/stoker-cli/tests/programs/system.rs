//! Uses whichever part of the system its first argument names. An error is printed, and makes the status 1.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::net::{Shutdown, TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant, SystemTime};

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let argument = args.get(2).map_or("", String::as_str);
    let result = match args[1].as_str() {
        "files" => files(),
        "write" => fs::write(argument, "changed"),
        "cat" => io::copy(&mut io::stdin(), &mut io::stdout()).map(drop),
        "varying" => varying(),
        "sleep" => Ok(std::thread::sleep(Duration::from_secs(100_000))),
        "connect" => connect(argument),
        "listen" => listen(),
        "udp" => udp(argument),
        "lookup" => lookup(argument),
        other => panic!("{other}"),
    };
    if let Err(error) = result {
        println!("{:?}", error.kind());
        std::process::exit(1);
    }
}

fn files() -> io::Result<()> {
    fs::create_dir_all("made/inner")?;
    let large: Vec<u8> = (0..300_000u32).map(|it| (it % 251) as u8).collect();
    fs::write("made/large", &large)?;
    fs::copy("made/large", "made/copy")?;
    println!("{}", fs::read("made/copy")? == large);

    let mut file = File::options().read(true).write(true).create_new(true).open("made/text")?;
    file.write_all(b"one two")?;
    file.seek(SeekFrom::End(-3))?;
    file.write_all(b"2")?;
    file.set_len(5)?;
    File::options().append(true).open("made/text")?.write_all(b" three")?;
    fs::rename("made/text", "made/inner/text")?;
    println!("{} {}", fs::read_to_string("made/inner/text")?, file.metadata()?.len());

    let mut names = fs::read_dir("made")?.map(|it| Ok(it?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort();
    println!("{names:?} {:?}", File::open("made/../../outside").unwrap_err().kind());
    ["made/copy", "made/large", "made/inner/text"].iter().try_for_each(fs::remove_file)?;
    ["made/inner", "made"].iter().try_for_each(fs::remove_dir)
}

fn varying() -> io::Result<()> {
    use std::hash::{BuildHasher, RandomState};
    let start = Instant::now();
    std::thread::sleep(Duration::from_millis(1));
    println!("{:?} {:?} {}", SystemTime::now(), start.elapsed(), RandomState::new().hash_one(0));
    Ok(())
}

/// Sends a megabyte, and prints the answer.
fn connect(address: &str) -> io::Result<()> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(&vec![7; 1 << 20])?;
    stream.shutdown(Shutdown::Write)?;
    io::copy(&mut stream, &mut io::stdout()).map(drop)
}

/// Prints its address, and echoes one connection.
fn listen() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?);
    let (mut stream, _) = listener.accept()?;
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes)?;
    stream.write_all(&bytes)
}

fn udp(address: &str) -> io::Result<()> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.send_to(b"ping", address)?;
    let mut answer = [0; 16];
    let (len, _) = socket.recv_from(&mut answer)?;
    io::stdout().write_all(&answer[..len])
}

fn lookup(name: &str) -> io::Result<()> {
    (name, 80).to_socket_addrs()?.for_each(|address| println!("{address}"));
    Ok(())
}
