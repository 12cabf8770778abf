// A filter with programmable taps, whose output is queued and summed by a CRC.
module top(input clk, input load, pop, input [1:0] tap, input signed [11:0] sample,
           output [23:0] head, output reg [31:0] crc);
  reg signed [11:0] weight [0:3], past [0:3];
  reg signed [23:0] sum;
  reg [23:0] queue [0:31];
  reg [4:0] first, last;
  reg [31:0] next;
  integer i;

  assign head = queue[first];

  always @* begin
    sum = 0;
    for (i = 0; i < 4; i = i + 1) sum = sum + weight[i] * past[i];
    next = crc;
    for (i = 0; i < 24; i = i + 1) next = (next >> 1) ^ (next[0] ^ head[i] ? 32'hedb88320 : 0);
  end

  always @(posedge clk) begin
    if (load) weight[tap] <= sample;
    else begin
      past[0] <= sample;
      for (i = 1; i < 4; i = i + 1) past[i] <= past[i - 1];
      queue[last] <= sum;
      last <= last + 1;
    end
    if (pop && first != last) begin
      first <= first + 1;
      crc <= next;
    end
  end
endmodule
